import type { AuthInfo } from '@modelcontextprotocol/server';
import type { CanActivate, InjectionToken, Type } from '@nestjs/common';
import { z } from 'zod';
import type { ActAs } from '../call/app-credential.js';
import type { Caller, Definition } from '../call/call.types.js';
import type { Identify } from '../call/identity.js';
import { joined } from '../nest/own-route.js';
import { aFunction, count, onUse, options, scopes, texts, withMethods } from '../support/check-options.js';
import type { StateSecret } from '../support/seal.js';
import { searchMode } from '../tool/tool-filter.js';
import type { Offer } from './feature.js';
import type { McpBus } from '../replicas/replica-events.js';

/** How the app presents itself to MCP clients, and whom it lets in. */
export interface McpServingOptions {
  /** Default: `'nestjs-mcp-tools'`. */
  name?: string;
  /** Default: `'1.0.0'`. */
  version?: string;
  /** Tells a model how the tools are meant to be used. */
  instructions?: string;
  /** Web origins that may call, besides localhost: `'https://app.example'`, a bare host name, or `'*'`. */
  allowedOrigins?: readonly string[];
  /** When set, a request for any other host name gets 403. */
  allowedHosts?: readonly string[];
  /**
   * Makes the endpoints an OAuth 2.1 resource server. Leave it out if the app has `McpSignInModule`.
   *
   * - A request gets a 401 with a challenge if it has no token, or one that has expired, is meant for another
   *   audience or is refused by the verifier. It is refused after the endpoint's guards have run. A 401 that
   *   a guard or a middleware writes gets the challenge too.
   * - If the token cannot be checked, the answer is 503 with `Retry-After`.
   * - A token is checked when a request arrives. A notification stream therefore outlives its token, but it
   *   carries only the URIs of what has changed.
   * - Clients find the issuer in the metadata at `/.well-known/oauth-protected-resource`, which is outside
   *   the global prefix and the guards.
   * - The 403 for a missing scope also names the scopes that the token has and the endpoint uses, so that the
   *   client's next token loses none of them.
   */
  auth?: McpAuthOptions;
  /**
   * Turns a verified token into a credential that the app's guards know, such as its own JWT. It gets the
   * token's `subject` and `auth`, may be async, and runs before the app's middleware. What it returns
   * replaces the client's `Authorization` and cookies. The client's other headers stay.
   *
   * - If it returns nothing, or the token has no subject, the answer is 401. If it throws, the answer is 503.
   * - A request that is refused for its token still passes the app's middleware and guards, with no
   *   credential. The refusal keeps their CORS headers, and replaces any answer of theirs but a 429.
   * - It is called again when a job starts and after each wait for the user, and the scopes and guards are
   *   then checked again. If it throws then, the call fails. A credential has to last only as long as a call
   *   runs without a wait.
   * - Middleware does not run again for the job of a `@Tool`. If middleware sets `request.user` or a session,
   *   the job's guards see a copy from when it was queued, unless `actAs` returns the `user`.
   * - Its secrets become `[withheld]` in results, errors, progress, questions, the console and this package's
   *   log, and no task stores them. A secret is the value of a header or cookie that is named like a secret
   *   or looks random, from eight characters on, or the token or password in `user`. Names and ids, such as a
   *   tenant's, are not masked. Nor is what a tool has encoded itself, or sends through `context.mcp`.
   * - The endpoint sets no cookie, since that could hand the client a session.
   */
  actAs?: ActAs;
  /**
   * Decides which tools, resources and prompts a caller may see. What is hidden is not callable either. If
   * the function throws, the item is hidden.
   */
  visible?: (definition: Definition, caller: Caller) => boolean | Promise<boolean>;
  /**
   * Guards whose refusal also hides. Only these are asked, each about the tools that it applies to, and
   * without arguments. If the user is put on the request by another guard that the endpoint does not run,
   * name that guard too. The boot warns of a guard here that applies to no tool.
   */
  visibilityGuards?: readonly Type<CanActivate>[];
  /**
   * Names a caller. The result, as text, is the `callerId`, and only that caller may answer a call's
   * questions or cancel it. The function must be synchronous. If it returns nothing or throws, the caller has
   * no identity. The default does not tell tenants apart.
   */
  identify?: Identify;
  /** Connects the app's replicas, for answers, cancellations and change notifications. Default: this process alone. */
  bus?: McpBus;
  /**
   * Signs the state of open questions, and seals tasks and the `store`. Replicas must share it. To change it, give a
   * list: the first seals, and any of them opens. Default: random.
   */
  stateSecret?: StateSecret;
}

/** Makes the endpoints an OAuth 2.1 resource server. */
export interface McpAuthOptions {
  /** A verifier, or the class or token of a provider that is one. */
  verifier: TokenVerifier | InjectionToken<TokenVerifier>;
  /** The URL of the authorization server, where clients get their tokens. */
  issuer: string;
  /** The public URL of the endpoint, or one above all of them. It is the audience that a token must have. */
  resource: string;
  /** Scopes that every request needs. */
  scopes?: readonly string[];
  /**
   * What clients must put before each scope that they ask for, such as `api://<id>/`. Write the app's scopes
   * without it. The metadata and the challenges give the long names. A token may have either form, and
   * `auth.scopes` has the short one.
   */
  scopePrefix?: string;
}

/** Checks an access token. The MCP SDK's `OAuthTokenVerifier` fits. */
export interface TokenVerifier {
  /**
   * Throws for a bad token, and throws a 5xx `HttpException` when it cannot tell. The result needs
   * `expiresAt` in seconds, and the token's audience as `resource`. That has to be `expected.resource`, or
   * `expected.endpoint`, which is the own URL of an endpoint that shares its resource with others. If the
   * result also has `extra.sub`, an open question survives a refresh of the token.
   */
  verifyAccessToken(token: string, expected: { resource: URL; endpoint?: URL }): Promise<AuthInfo>;
  /**
   * How long an accepted token is let in again without asking the verifier, though never after it has
   * expired. Each endpoint remembers up to 10,000 tokens. A token that is revoked meanwhile still works.
   * Default: the verifier is asked for every request.
   */
  readonly rememberMs?: number;
}

/** One HTTP endpoint. It is an ordinary route of the app. */
export interface McpEndpointOptions extends Offer {
  /** Below the global prefix. Default: `'mcp'`. */
  path?: string;
  /** Applied to the route, such as `UseGuards(AdminGuard)` or `Public()`. */
  decorators?: readonly (MethodDecorator | ClassDecorator)[];
  /**
   * Its public URL, which is then the only audience that it takes. For the path `admin/mcp`, the metadata is
   * at `/.well-known/oauth-protected-resource/admin/mcp`.
   *
   * Default: it shares `server.auth.resource`. Its metadata then still names its own URL, since hosts expect
   * the URL that they called.
   */
  resource?: string;
  /** For an issuer that names scopes after their resource. Default: `server.auth.scopePrefix`. */
  scopePrefix?: string;
}

export const DEFAULT_PATH = 'mcp';

const httpUrl = z.url({ protocol: /^https?$/, error: 'expected an http or https URL' });
const scopePrefix = z
  .string()
  .regex(/^[!#-[\]-~]+$/, 'expected the start of a scope, without spaces or quotes');

const authOptions = onUse(() =>
  options({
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
  }),
);

const address = z
  .string()
  .refine(
    (text) =>
      /^([a-z][\w+.-]*:\/\/)?[^\s/*]+\/?$/i.test(text) &&
      URL.canParse(text.includes('://') ? text : `http://${text}`),
    'expected an origin such as https://app.example or a host name, with no path or wildcard',
  );

const secret = z.string().min(32, 'use at least 32 characters, such as the output of: openssl rand -hex 32');

export const servingOptions = onUse(() =>
  options({
    name: z.string().min(1),
    version: z.string().min(1),
    instructions: z.string(),
    allowedOrigins: z.array(z.literal('*').or(address)),
    allowedHosts: texts.pipe(z.array(address)),
    auth: authOptions,
    actAs: aFunction,
    visible: aFunction,
    visibilityGuards: z.array(z.custom((value) => typeof value === 'function', 'expected a guard class')),
    identify: aFunction,
    bus: withMethods('a bus, such as RedisBus', 'publish', 'subscribe'),
    stateSecret: z.union(
      [secret, z.array(secret).min(1, 'list at least one secret')],
      'expected a text, or a list of texts with no empty place',
    ),
  }).partial(),
);

export const endpointsOption = onUse(() =>
  z
    .array(
      options({
        path: z.string().regex(/^[\w./:~-]*$/, 'expected a path such as mcp or admin/mcp'),
        tags: texts.min(1, 'list at least one tag, or leave tags out'),
        search: searchMode,
        maxResultChars: count,
        decorators: z.array(aFunction),
        resource: httpUrl,
        scopePrefix,
      }).partial(),
    )
    .refine(
      (endpoints) =>
        new Set(endpoints.map(({ path = DEFAULT_PATH }) => joined(path))).size === endpoints.length,
      'two endpoints have the same path. Give each its own',
    ),
);
