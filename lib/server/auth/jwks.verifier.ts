import type { AuthInfo } from '@modelcontextprotocol/server';
import { ServiceUnavailableException } from '@nestjs/common';
import { z } from 'zod';
import { aFunction, checkOptions, onUse, options, texts } from '../../support/check-options.js';
import { messageOf, withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { TokenVerifier } from '../server.options.js';
import { TokenMemory } from './token-memory.js';

/** The options of `JwksVerifier`. */
export interface JwksVerifierOptions {
  /** Where the issuer publishes its keys. */
  jwksUri: string;
  /** The `iss` that a token must have, to the letter. A final `/` counts. */
  issuer: string;
  /**
   * The `aud` that a token must have, for an issuer that does not use the URL. Never set it to the id of a
   * client, since an ID token that has none of the usual claims would then pass. Default: the endpoint's
   * `resource`.
   */
  audience?: string;
  /**
   * The ids of clients whose tokens may have no `aud` at all, as Cognito's do. A token that has an `aud` must
   * still have the right one. Default: none.
   */
  clientsWithoutAudience?: readonly string[];
  /** Picks the scopes from verified claims, as an array or a text with spaces. Default: `scope`, or else `scp`. */
  scopesOf?: (claims: Record<string, unknown>) => unknown;
  /** How far the issuer's clock may be ahead, for `nbf`. An expired token never passes. Default: 0. */
  clockToleranceMs?: number;
  /** The signature algorithms to accept. Default: any that the keys allow. */
  algorithms?: readonly string[];
}

const verifierOptions = onUse(() =>
  options({
    jwksUri: z.url({ protocol: /^https?$/ }),
    issuer: z.string().min(1),
    audience: z.string().min(1).optional(),
    clientsWithoutAudience: texts.optional(),
    scopesOf: aFunction.optional(),
    clockToleranceMs: z.number().nonnegative().optional(),
    algorithms: texts.optional(),
  }),
);

/** The verifiers that accept a token at any endpoint, whatever that endpoint's `resource` is. */
export const resourceBlindVerifiers = new WeakSet<TokenVerifier>();

/**
 * Verifies JWT access tokens against an issuer's published keys. The claims are in `auth.extra`, and
 * `auth.clientId` comes from the claim `client_id`, `azp`, `cid` or `appid`.
 *
 * The keys are fetched again after ten minutes, or after 30 seconds if a token names an unknown key. Until
 * then, the good signatures of the last 10,000 tokens are remembered, or of fewer if they are over 1 KiB long.
 * The claims are checked for every request, so an expired token never passes. If the issuer withdraws a key,
 * its tokens stop working at the next fetch.
 *
 * An ID token is refused, even if its audience fits. It is recognised by the claims `token_use`, `typ`,
 * `at_hash` or `c_hash`. Some issuers set none of these. So a token with no scope and no client claim also
 * counts as an ID token if its `azp` is its audience. Without an `azp`, it counts as one if it has a `nonce`,
 * or if its audience is not a URI and it has a sign-in claim such as `sid`, `auth_time` or `name`.
 */
export class JwksVerifier implements TokenVerifier {
  private checkSignature?: Promise<SignatureCheck>;

  constructor(private readonly options: JwksVerifierOptions) {
    withErrorPrefix('JwksVerifier', () => checkOptions(verifierOptions, options));
    if (options.audience || options.clientsWithoutAudience?.length) resourceBlindVerifiers.add(this);
  }

  async verifyAccessToken(
    token: string,
    { resource, endpoint }: { resource: URL; endpoint?: URL },
  ): Promise<AuthInfo> {
    const { issuer, audience = resource.href.replace(/\/$/, ''), scopesOf } = this.options;
    const checkSignature = await (this.checkSignature ??= signatureCheck(this.options));
    const { claims, type } = await checkSignature(token);
    const expiresAt = claims.exp as number;
    if (expiresAt <= Date.now() / 1000) throw new Error('The token has expired.');
    if (claims.iss !== issuer) throw new Error(`Its iss is ${String(claims.iss)}, and must be ${issuer}`);
    this.checkAudience(claims, endpoint && !this.options.audience ? [endpoint.href, audience] : [audience]);
    if (mayBeIdToken(claims, type, audience))
      throw new Error(
        'It is an ID token, or has no scope or client to tell it from one. Send an access token.',
      );
    const scopes = scopeList(scopesOf ? scopesOf(claims) : (claims.scope ?? claims.scp));
    return { token, resource, clientId: clientIdIn(claims), scopes, expiresAt, extra: claims };
  }

  private checkAudience(claims: JsonObject, audiences: string[]): void {
    if (claims.aud === undefined) {
      if (this.options.clientsWithoutAudience?.includes(clientIdIn(claims))) return;
      throw new Error(
        `It has no aud, and its client (${clientIdIn(claims)}) is not in clientsWithoutAudience.`,
      );
    }
    const named: unknown[] = Array.isArray(claims.aud) ? claims.aud : [claims.aud];
    const isNamed = (audience: string): boolean =>
      named.includes(audience) || (!this.options.audience && named.includes(`${audience}/`));
    if (!audiences.some(isNamed))
      throw new Error(`Its aud is ${String(claims.aud)}, and must be ${audiences.join(' or ')}`);
  }
}

/** The failures of a key lookup that mean a bad token. Any other means that the keys could not be fetched. */
const TOKEN_FAULTS = [
  'ERR_JWKS_NO_MATCHING_KEY',
  'ERR_JWKS_MULTIPLE_MATCHING_KEYS',
  'ERR_JOSE_NOT_SUPPORTED',
];

/** Gives the claims of a token that the issuer has signed, and the `typ` of its header. */
type SignatureCheck = (token: string) => Promise<{ claims: JsonObject; type?: string }>;

/**
 * Makes the check. A good signature is cached together with the key set that verified it. Each fetch makes a new set
 * and so voids the cache, which means that caching never keeps a withdrawn key's tokens valid for longer.
 */
async function signatureCheck(options: JwksVerifierOptions): Promise<SignatureCheck> {
  // jose is ESM only, and an app's Jest must be able to load this package without it.
  const { createRemoteJWKSet, jwksCache, jwtVerify } = await import('jose');
  const { jwksUri, algorithms, clockToleranceMs = 0 } = options;
  /** jose stores the key set here whenever it fetches one. */
  const fetched: Record<string, never> = {};
  const keys = createRemoteJWKSet(new URL(jwksUri), { [jwksCache]: fetched });
  const keyFor = (...lookup: Parameters<typeof keys>): ReturnType<typeof keys> =>
    keys(...lookup).catch(failKeyLookup);
  const checks = {
    algorithms: algorithms && [...algorithms],
    clockTolerance: clockToleranceMs / 1000,
    requiredClaims: ['exp'],
  };
  const memory = new TokenMemory<{ keySet: unknown; claims: JsonObject; type?: string }>();

  return async (token) => {
    // Read first, since another request may fetch a new set while this token is checked against the old one.
    const keySet = fetched.jwks;
    const known = memory.recall(token);
    if (known && known.keySet === keySet && keys.fresh)
      return { claims: copyOf(known.claims), type: known.type };
    const { payload, protectedHeader } = await jwtVerify(token, keyFor, checks);
    memory.remember(token, { keySet, claims: payload, type: protectedHeader.typ }, payload.exp as number);
    return { claims: copyOf(payload), type: protectedHeader.typ };
  };
}

/** Each request gets claims of its own, since the app may change them. `structuredClone` takes several times as long. */
function copyOf<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  if (!isObject(value)) return value;
  const copy: JsonObject = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyOf(copy[key]);
  return copy as Value;
}

function failKeyLookup(error: Error & { code?: string }): never {
  if (TOKEN_FAULTS.includes(error.code ?? '')) throw error;
  const reason = error.cause ? `${error.message}: ${messageOf(error.cause)}` : error.message;
  throw new ServiceUnavailableException(`The keys at jwksUri could not be fetched: ${reason}`, {
    cause: error,
  });
}

/** Where issuers name the client: RFC 9068 and Cognito; Auth0, Keycloak and Entra ID; Okta; Entra ID's version 1. */
const CLIENT_CLAIMS = ['client_id', 'azp', 'cid', 'appid'];
const ID_TOKEN_CLAIMS = ['at_hash', 'c_hash'];
/** Claims that only an access token has. `azp` is not among them, since an ID token may have it too. */
const ACCESS_TOKEN_CLAIMS = ['scope', 'scp', 'client_id', 'cid', 'appid', 'azpacr'];

/** Claims that describe a sign-in and its user, from OpenID Connect and Entra ID. */
const SIGN_IN_CLAIMS = [
  'auth_time',
  'sid',
  'amr',
  'acr',
  'tid',
  'name',
  'nickname',
  'preferred_username',
  'email_verified',
];

function clientIdIn(claims: JsonObject): string {
  return String(CLIENT_CLAIMS.map((name) => claims[name]).find(Boolean) ?? '');
}

/** The scopes in a claim, which is an array or a string separated by spaces. */
function scopeList(claim: unknown): string[] {
  const items: unknown[] = typeof claim === 'string' ? claim.split(' ') : Array.isArray(claim) ? claim : [];
  return items.filter((item): item is string => typeof item === 'string' && item !== '');
}

/**
 * Whether a token is an ID token, or cannot be told from one. Both kinds have the same signature and issuer, and
 * the same audience too where one registration is both the client and the API.
 */
function mayBeIdToken(claims: JsonObject, headerType: string | undefined, audience: string): boolean {
  const has = (name: string): boolean => claims[name] !== undefined;
  // Cognito and Keycloak say which kind it is.
  const kind = String(claims.token_use ?? claims.typ);
  if (/^id(_?token)?$/i.test(kind) || ID_TOKEN_CLAIMS.some(has)) return true;
  if (/^(access|bearer)$/i.test(kind) || /^(application\/)?at\+jwt$/i.test(headerType ?? '')) return false;
  if (ACCESS_TOKEN_CLAIMS.some(has)) return false;
  // An ID token is addressed to the client that asked for it, and a URI names an API rather than a client.
  if (has('azp')) return [claims.aud].flat().includes(claims.azp);
  return has('nonce') || (!URL.canParse(audience) && SIGN_IN_CLAIMS.some(has));
}
