import type { AuthInfo } from '@modelcontextprotocol/server';
import type { InjectionToken } from '@nestjs/common';
import { z } from 'zod';
import { options, scopes, withMethods } from '../../support/check-options.js';

/** Checks an access token. The MCP SDK's `OAuthTokenVerifier` fits. */
export interface TokenVerifier {
  /** Throws for a bad token. The result needs `expiresAt`, and the token's audience as `resource`. */
  verifyAccessToken(token: string, expected: { resource: URL }): Promise<AuthInfo>;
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
}

const url = z.url({ protocol: /^https?$/, error: 'expected an http or https URL' });

export const authOptions = options({
  verifier: z.union(
    [withMethods('a verifier', 'verifyAccessToken'), z.string(), z.symbol(), z.function()],
    'expected an object with verifyAccessToken, or the token of such a provider',
  ),
  issuer: url,
  resource: url,
  scopes: scopes.optional(),
});
