import { ServiceUnavailableException } from '@nestjs/common';
import { messageOf } from '../../support/errors.js';
import type { JsonObject } from '../../support/json.js';
import { TokenMemory } from './token-memory.js';

/** The failures of a key lookup that the token is to blame for. With any other, the keys could not be had. */
const TOKEN_FAULTS = [
  'ERR_JWKS_NO_MATCHING_KEY',
  'ERR_JWKS_MULTIPLE_MATCHING_KEYS',
  'ERR_JOSE_NOT_SUPPORTED',
];

/** Gives the claims of a token that the issuer has signed, and the `typ` of its header. */
export type SignatureCheck = (token: string) => Promise<{ claims: JsonObject; type?: string }>;

/**
 * A good signature is remembered together with the key set that it was checked against. Each fetch makes a new set, so a
 * key that the issuer withdraws takes its tokens with it, just as soon as if nothing were remembered.
 */
export async function signatureCheck(options: {
  jwksUri: string;
  algorithms?: readonly string[];
  clockToleranceMs?: number;
}): Promise<SignatureCheck> {
  // jose is ESM only, and an app's Jest must be able to load this package without it.
  const { createRemoteJWKSet, jwksCache, jwtVerify } = await import('jose');
  const { jwksUri, algorithms, clockToleranceMs = 0 } = options;
  /** jose puts each key set here that it fetches. */
  const fetched: Record<string, never> = {};
  const keys = createRemoteJWKSet(new URL(jwksUri), { [jwksCache]: fetched });
  const keyFor = (...lookup: Parameters<typeof keys>): ReturnType<typeof keys> =>
    keys(...lookup).catch(failKeyLookup);
  const checks = {
    algorithms: algorithms && [...algorithms],
    clockTolerance: clockToleranceMs / 1000,
    requiredClaims: ['exp'],
  };
  const memory = new TokenMemory<{ keySet: unknown; type?: string }>();

  return async (token) => {
    // Read first, since another request may fetch a new set while this token is checked against the old one.
    const keySet = fetched.jwks;
    const known = memory.recall(token);
    if (known && known.keySet === keySet && keys.fresh) return { claims: claimsIn(token), type: known.type };
    const { payload, protectedHeader } = await jwtVerify(token, keyFor, checks);
    memory.remember(token, { keySet, type: protectedHeader.typ }, payload.exp as number);
    return { claims: payload, type: protectedHeader.typ };
  };
}

/** Each request gets claims of its own, which the app may change. */
function claimsIn(token: string): JsonObject {
  const start = token.indexOf('.') + 1;
  const payload = token.slice(start, token.indexOf('.', start));
  return JSON.parse(Buffer.from(payload, 'base64url').toString()) as JsonObject;
}

function failKeyLookup(error: Error & { code?: string }): never {
  if (TOKEN_FAULTS.includes(error.code ?? '')) throw error;
  const reason = error.cause ? `${error.message}: ${messageOf(error.cause)}` : error.message;
  throw new ServiceUnavailableException(`The keys at jwksUri could not be fetched: ${reason}`, {
    cause: error,
  });
}
