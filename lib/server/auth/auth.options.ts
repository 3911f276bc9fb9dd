import type { AuthInfo } from '@modelcontextprotocol/server';
import type { InjectionToken } from '@nestjs/common';
import { z } from 'zod';
import { options, scopes, withMethods } from '../../support/check-options.js';

/** Checks an access token. The MCP SDK's `OAuthTokenVerifier` fits. */
export interface TokenVerifier {
  /**
   * Throws for a bad token, and throws a 5xx `HttpException` when it cannot tell. The result needs `expiresAt`, and
   * the token's audience as `resource`.
   */
  verifyAccessToken(token: string, expected: { resource: URL }): Promise<AuthInfo>;
  /**
   * For so long, an accepted token is let in again without asking, though never after it has expired. A token that is
   * revoked meanwhile still works. Default: the verifier is asked for every request.
   */
  readonly rememberMs?: number;
}

/** The endpoints as an OAuth 2.1 resource server. */
export interface McpAuthOptions {
  /** A verifier, or the class or token of a provider that is one. */
  verifier: TokenVerifier | InjectionToken<TokenVerifier>;
  /** The URL of the authorization server, where clients get their tokens. */
  issuer: string;
  /** The public URL of the endpoint, or one above all of them. It is the audience that a token must have. */
  resource: string;
  /** Scopes that every request needs. */
  scopes?: readonly string[];
  /** What clients must put before each scope that they ask for, such as `api://<id>/`. The app's scopes go without it. */
  scopePrefix?: string;
}

export const httpUrl = z.url({ protocol: /^https?$/, error: 'expected an http or https URL' });
export const scopePrefix = z
  .string()
  .regex(/^[!#-[\]-~]+$/, 'expected the start of a scope, without spaces or quotes');

export const authOptions = options({
  verifier: z.union(
    [withMethods('a verifier', 'verifyAccessToken'), z.string(), z.symbol(), z.function()],
    'expected an object with verifyAccessToken, or the token of such a provider',
  ),
  issuer: httpUrl,
  resource: httpUrl,
  scopes: scopes.optional(),
  scopePrefix: scopePrefix.optional(),
}).refine((auth) => !auth.scopes?.some((scope) => auth.scopePrefix && scope.startsWith(auth.scopePrefix)), {
  path: ['scopes'],
  error: 'write them without the scopePrefix, which is added for clients',
});
