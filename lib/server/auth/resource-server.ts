import {
  type AuthInfo,
  bearerAuthChallengeResponse,
  getOAuthProtectedResourceMetadataUrl,
  OAuthError,
  OAuthErrorCode,
  verifyBearerToken,
} from '@modelcontextprotocol/server';
import { missingScopes } from '../../call/call-chain.js';
import type { Caller, Definition } from '../../call/call.types.js';
import { messageOf } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import type { McpAuthOptions, TokenVerifier } from './auth.options.js';

const METADATA_ROOT = '/.well-known/oauth-protected-resource';

/** Bearer tokens, challenges and metadata, as MCP's authorization asks of a resource server. */
export class ResourceServer {
  private readonly resource: URL;
  private readonly resourceMetadataUrl: string;
  private readonly requiredScopes: string[];
  private lastWarning = '';

  constructor(
    private readonly options: McpAuthOptions,
    private readonly verifier: TokenVerifier,
    private readonly log: Log,
  ) {
    this.resource = new URL(options.resource);
    this.resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(this.resource);
    this.requiredScopes = [...(options.scopes ?? [])];
  }

  get metadataPaths(): string[] {
    return [...new Set([new URL(this.resourceMetadataUrl).pathname, METADATA_ROOT])];
  }

  get metadata(): object {
    const { resource, issuer, scopes } = this.options;
    return {
      resource,
      authorization_servers: [issuer],
      scopes_supported: scopes,
      bearer_methods_supported: ['header'],
    };
  }

  /** The token's facts, or the challenge to send. */
  authenticate(authorization: string | undefined): Promise<AuthInfo | Response> {
    const { requiredScopes, resourceMetadataUrl, resource: expectedResource } = this;
    const verifier = { verifyAccessToken: (token: string) => this.verify(token) };
    return verifyBearerToken(authorization, {
      verifier,
      requiredScopes,
      resourceMetadataUrl,
      expectedResource,
    }).catch((error: unknown) => bearerAuthChallengeResponse(error, { requiredScopes, resourceMetadataUrl }));
  }

  /** The challenge that tells a client which scopes to get for a request. The call checks them again itself. */
  async stepUp(message: unknown, catalog: EndpointCatalog, caller: Caller): Promise<Response | undefined> {
    const target = await definitionAskedFor(message, catalog, caller);
    if (!target || missingScopes(target, caller).length === 0) return undefined;
    return bearerAuthChallengeResponse(
      new OAuthError(OAuthErrorCode.InsufficientScope, 'Insufficient scope'),
      {
        requiredScopes: [...new Set([...this.requiredScopes, ...target.scopes])],
        resourceMetadataUrl: this.resourceMetadataUrl,
      },
    );
  }

  /** Whatever goes wrong in a verifier, the client learns only that the token was not accepted. */
  private async verify(token: string): Promise<AuthInfo> {
    try {
      const auth = await this.verifier.verifyAccessToken(token, { resource: this.resource });
      if (!Array.isArray(auth.scopes)) throw new Error('The verifier gave no scopes array.');
      if (!auth.resource)
        throw new Error("The verifier gave no resource. Return the token's audience as resource.");
      return auth;
    } catch (error) {
      const warning = `A token was refused: ${quote(messageOf(error).replaceAll(token, '[token]'))}`;
      if (warning !== this.lastWarning) this.log.warn((this.lastWarning = warning));
      throw new OAuthError(OAuthErrorCode.InvalidToken, 'The access token was not accepted');
    }
  }
}

async function definitionAskedFor(
  message: unknown,
  catalog: EndpointCatalog,
  caller: Caller,
): Promise<Definition | undefined> {
  if (!isObject(message) || !isObject(message.params)) return undefined;
  const { name, uri } = message.params;
  if (message.method === 'resources/read' && typeof uri === 'string') {
    return (await catalog.locate(uri, caller))?.binding.operation.definition;
  }
  if (typeof name !== 'string') return undefined;
  if (message.method === 'tools/call') return (await catalog.tool(name, caller))?.operation.definition;
  if (message.method === 'prompts/get')
    return (await catalog.find('prompt', name, caller))?.operation.definition;
  return undefined;
}
