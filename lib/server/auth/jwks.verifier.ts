import type { AuthInfo } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { checkOptions, options, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import type { TokenVerifier } from './auth.options.js';

/** The options of `JwksVerifier`. */
export interface JwksVerifierOptions {
  /** Where the issuer publishes its keys. */
  jwksUri: string;
  /** The `iss` that a token must have. */
  issuer: string;
  /** The `aud` that a token must have, for an issuer that does not use the URL. Default: `auth.resource`. */
  audience?: string;
  /** Default: any that the keys allow. */
  algorithms?: readonly string[];
}

const verifierOptions = options({
  jwksUri: z.url({ protocol: /^https?$/ }),
  issuer: z.string().min(1),
  audience: z.string().min(1).optional(),
  algorithms: texts.optional(),
});

type Verify = (token: string, audience: string[]) => Promise<Record<string, unknown>>;

/** Verifies JWT access tokens against an issuer's published keys. The claims are in `auth.extra`. */
export class JwksVerifier implements TokenVerifier {
  private verify?: Promise<Verify>;

  constructor(private readonly options: JwksVerifierOptions) {
    withErrorPrefix('JwksVerifier', () => checkOptions(verifierOptions, options));
  }

  async verifyAccessToken(token: string, { resource }: { resource: URL }): Promise<AuthInfo> {
    const bare = resource.href.replace(/\/$/, '');
    const verify = await (this.verify ??= this.load());
    const claims = await verify(token, this.options.audience ? [this.options.audience] : [bare, `${bare}/`]);
    const granted = claims.scope ?? claims.scp ?? [];
    return {
      token,
      resource,
      clientId: String(claims.client_id ?? claims.azp ?? ''),
      scopes: (Array.isArray(granted) ? granted.map(String) : String(granted).split(' ')).filter(Boolean),
      expiresAt: claims.exp as number,
      extra: claims,
    };
  }

  /** jose is ESM only, and an app's Jest must be able to load this package without it. */
  private async load(): Promise<Verify> {
    const { createRemoteJWKSet, jwtVerify } = await import('jose');
    const { jwksUri, issuer, algorithms } = this.options;
    const keys = createRemoteJWKSet(new URL(jwksUri));
    const checks = { issuer, algorithms: algorithms && [...algorithms], requiredClaims: ['exp'] };
    return async (token, audience) => (await jwtVerify(token, keys, { ...checks, audience })).payload;
  }
}
