import {
  type AuthInfo,
  bearerAuthChallengeResponse,
  getOAuthProtectedResourceMetadataUrl,
  OAuthError,
  OAuthErrorCode,
  verifyBearerToken,
} from '@modelcontextprotocol/server';
import type { Binding } from '../../call/call-chain.js';
import type { Caller } from '../../call/call.types.js';
import { scopeRefusal } from '../../call/steps.js';
import { messageOf } from '../../support/errors.js';
import { isObject, type JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import type { EndpointCatalog } from '../endpoint-catalog.js';
import { clientIn } from '../peer.js';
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
    if (!isObject(message) || !isObject(message.params)) return undefined;
    const { method, params } = message;
    const target = (await bindingAskedFor(method, params, catalog, caller))?.operation;
    const refusal = target && scopeRefusal(target, caller);
    if (!refusal) return undefined;
    if (target.kind === 'tool') {
      const arrival = { via: 'http', client: clientIn(params._meta) } as const;
      catalog.reportRefusal(target.definition.name, params.arguments, caller, arrival, refusal);
    }
    return bearerAuthChallengeResponse(
      new OAuthError(OAuthErrorCode.InsufficientScope, 'Insufficient scope'),
      {
        requiredScopes: [...new Set([...this.requiredScopes, ...target.definition.scopes])],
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

async function bindingAskedFor(
  method: unknown,
  { name, uri }: JsonObject,
  catalog: EndpointCatalog,
  caller: Caller,
): Promise<Binding | undefined> {
  if (method === 'resources/read' && typeof uri === 'string')
    return (await catalog.locate(uri, caller))?.binding;
  if (typeof name !== 'string') return undefined;
  if (method === 'tools/call') return catalog.tool(name, caller);
  return method === 'prompts/get' ? catalog.find('prompt', name, caller) : undefined;
}
