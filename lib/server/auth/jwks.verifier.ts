import type { AuthInfo } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { aFunction, checkOptions, options, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import type { JsonObject } from '../../support/json.js';
import type { TokenVerifier } from './auth.options.js';
import { type SignatureCheck, signatureCheck } from './signature-check.js';
import { clientIdIn, mayBeIdToken, scopeList } from './token-claims.js';

/** The options of `JwksVerifier`. */
export interface JwksVerifierOptions {
  /** Where the issuer publishes its keys. */
  jwksUri: string;
  /** The `iss` that a token must have, to the letter. A final `/` counts. */
  issuer: string;
  /** The `aud` that a token must have, for an issuer that does not use the URL. Default: the endpoint's `resource`. */
  audience?: string;
  /** The ids of clients whose tokens may have no `aud` at all, as Cognito's do. Default: none. */
  clientsWithoutAudience?: readonly string[];
  /** Picks the scopes from verified claims, as an array or a text with spaces. Default: `scope`, or else `scp`. */
  scopesOf?: (claims: Record<string, unknown>) => unknown;
  /** How far the issuer's clock may be ahead, for `nbf`. An expired token never passes. Default: 0. */
  clockToleranceMs?: number;
  /** Default: any that the keys allow. */
  algorithms?: readonly string[];
}

const verifierOptions = options({
  jwksUri: z.url({ protocol: /^https?$/ }),
  issuer: z.string().min(1),
  audience: z.string().min(1).optional(),
  clientsWithoutAudience: texts.optional(),
  scopesOf: aFunction.optional(),
  clockToleranceMs: z.number().nonnegative().optional(),
  algorithms: texts.optional(),
});

/** The verifiers that take a token whichever resource it is presented to. */
export const resourceBlindVerifiers = new WeakSet<TokenVerifier>();

/** Verifies JWT access tokens against an issuer's published keys. The claims are in `auth.extra`. */
export class JwksVerifier implements TokenVerifier {
  private checkSignature?: Promise<SignatureCheck>;

  constructor(private readonly options: JwksVerifierOptions) {
    withErrorPrefix('JwksVerifier', () => checkOptions(verifierOptions, options));
    if (options.audience || options.clientsWithoutAudience?.length) resourceBlindVerifiers.add(this);
  }

  async verifyAccessToken(token: string, { resource }: { resource: URL }): Promise<AuthInfo> {
    const { issuer, audience = resource.href.replace(/\/$/, ''), scopesOf } = this.options;
    const checkSignature = await (this.checkSignature ??= signatureCheck(this.options));
    const { claims, type } = await checkSignature(token);
    const expiresAt = claims.exp as number;
    if (expiresAt <= Date.now() / 1000) throw new Error('The token has expired.');
    if (claims.iss !== issuer) throw new Error(`Its iss is ${String(claims.iss)}, and must be ${issuer}`);
    this.checkAudience(claims, audience);
    if (mayBeIdToken(claims, type, audience))
      throw new Error(
        'It is an ID token, or has no scope or client to tell it from one. Send an access token.',
      );
    const scopes = scopeList(scopesOf ? scopesOf(claims) : (claims.scope ?? claims.scp));
    return { token, resource, clientId: clientIdIn(claims), scopes, expiresAt, extra: claims };
  }

  private checkAudience(claims: JsonObject, audience: string): void {
    if (claims.aud === undefined) {
      if (this.options.clientsWithoutAudience?.includes(clientIdIn(claims))) return;
      throw new Error(
        `It has no aud, and its client (${clientIdIn(claims)}) is not in clientsWithoutAudience.`,
      );
    }
    const accepted: unknown[] = this.options.audience ? [audience] : [audience, `${audience}/`];
    const named: unknown[] = Array.isArray(claims.aud) ? claims.aud : [claims.aud];
    if (!named.some((one) => accepted.includes(one)))
      throw new Error(`Its aud is ${String(claims.aud)}, and must be ${audience}`);
  }
}
