import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { AuthProvider, OAuthClientProvider, Transport } from '@modelcontextprotocol/client';
import { z } from 'zod';
import {
  type Caller,
  type CallOptions,
  type Confirmation,
  type ElicitHandler,
  LOCAL,
  type ToolContext,
} from '../call/call.types.js';
import type { Decorators } from '../call/operation.js';
import { isReservedHeader } from '../rest/http-operation.js';
import {
  aFunction,
  checkOptions,
  count,
  milliseconds,
  options,
  texts,
  withMethods,
} from '../support/check-options.js';
import { isObject } from '../support/json.js';
import { quote } from '../support/text.js';
import { isGlob } from '../tool/tool-filter.js';
import { commonOptions, confirmOption, toolName } from '../tool/tool.options.js';

/** Which of a remote server's tools the app takes, and how. */
export interface RemoteToolOptions {
  /** Takes only these tools: names or globs, as the server has them. Default: all. */
  include?: readonly string[];
  /** Leaves these tools out, whatever `include` says. */
  exclude?: readonly string[];
  /** Overrides `limits.maxResultBytes`. */
  maxResultBytes?: number;
  /** Serves the tools onward to this app's MCP clients, behind its guards. Default: `false`. */
  expose?: boolean;
  /** Given to each of the tools, for `registry.list` and endpoints. */
  tags?: readonly string[];
}

interface CommonEntry extends Omit<RemoteToolOptions, 'expose'>, AccessRules {
  /**
   * Serves its tools onward to this app's MCP clients, behind the app's guards. With `'all'`, its resources, prompts
   * and instructions too. Default: `false`.
   */
  expose?: boolean | 'all';
  /** Replaces the server's name in `<server>__<tool>`. With `''`, the tools keep their own names. */
  prefix?: string;
  /** Stops the boot if the server is not ready in `connectTimeoutMs`. Not for `perUser`. Default: `false`. */
  required?: boolean;
  /** `'modern'` is 2026-07-28, and `'legacy'` the revisions before it. Default: `'auto'`. */
  protocol?: 'auto' | 'modern' | 'legacy';
  /** Overrides `limits.timeoutMs`. */
  timeoutMs?: number;
  /** How long the boot, or a call, waits for a connection. Default: 5 s. */
  connectTimeoutMs?: number;
  /**
   * How often a silent server is pinged, or asked for its tools if it takes no pings. One that may be busy
   * with a call is left alone until that call's timeout, even if the caller has given up. Default: 10 s.
   */
  heartbeatMs?: number;
  /** How many calls may be in flight to the server. More fail with `UNAVAILABLE`. Default: 2,000. */
  maxConcurrent?: number;
  /** How much memory the arguments of those calls may take. A single call may take more. Default: 32 MiB. */
  maxPendingBytes?: number;
  /** The most memory for its tool list, with at least 2 KiB for a tool. Default: 64 MiB, or 32 with `perUser`. */
  maxListBytes?: number;
  /** The app's own rules for some of the tools, by the server's names for them or by globs. */
  tools?: ToolOverrides;
  /** Answers the server's questions when a call has no `onElicit` of its own. */
  onElicit?: ElicitHandler;
}

/** A server that the app starts, and talks to over stdio. */
export interface StdioServerEntry extends CommonEntry {
  type?: 'stdio';
  /** Run without a shell. */
  command: string;
  args?: readonly string[];
  /** Added to `PATH`, `HOME` and the like. The child gets nothing else of the app's environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

/** A server at a URL. */
export interface HttpServerEntry extends CommonEntry {
  /** `'http'` is Streamable HTTP, and falls back to the older `'sse'`. Default: `'http'`. */
  type?: 'http' | 'sse';
  url: string;
  /** A function gets each call's options, and `{}` for connecting and listing. */
  headers?:
    HeaderValues | ((options: CallOptions) => HeaderValues | undefined | Promise<HeaderValues | undefined>);
  /** One of the MCP SDK's OAuth providers, or an object with `token()`. */
  authProvider?: AuthProvider | OAuthClientProvider;
  /** An undici dispatcher for this server alone, such as an `Agent` with its certificates or a `ProxyAgent`. */
  dispatcher?: { dispatch(...args: never[]): unknown };
}

/** How the app signs its users in to a remote server. Their tokens are kept in `store`. */
export interface OAuthOptions {
  /** The URL of the app's route that calls `finishAuth`. */
  redirectUrl: string;
  /** From the server's owner. Without it, the app registers itself, once for all users. */
  clientId?: string;
  clientSecret?: string;
  /** Asked for besides those that the server demands. Default: what the server demands, or else all that it lists. */
  scopes?: readonly string[];
  /** The only authorization server to use. Default: the one that the server names, which with a `clientId` may not change. */
  issuer?: string;
}

/**
 * A service that has an OpenAPI document. Each operation is a tool, named by its `operationId` with `_` for
 * each character that a model would refuse. Operations that share an id get a hash after it. `include`,
 * `exclude` and the keys of `tools` take either spelling of an id. An argument with a key such as `$top` is
 * listed under another name, and callers and `fixed` have to use that name.
 */
export interface OpenApiServerEntry extends HttpServerEntry {
  /**
   * Version 3.0 or 3.1, as JSON or YAML in UTF-8: a path from the working directory, a URL or the document. A
   * URL gets the entry's `headers` only if it has the origin of `url`, and then follows no redirect.
   */
  openapi: string | object;
  /**
   * Where every request goes, with the base path. The document's `servers` are not used. A query, such as an
   * API key, goes with each request, and no argument can replace it. If the service repeats a header or a
   * part of this URL that is named or looks like a key, that value is withheld.
   */
  url: string;
  /** With `in`, a header that an operation declares becomes an argument, as in `{ 'X-Request-Id': 'header' }`. */
  tools?: Readonly<Record<string, ToolOverride & { in?: Readonly<Record<string, 'header'>> }>>;
  type?: never;
  protocol?: never;
  authProvider?: never;
}

/** A server behind any other transport of the MCP SDK. */
export interface CustomServerEntry extends CommonEntry {
  /** Makes a new transport for each connection. */
  transport(): Transport | Promise<Transport>;
}

/** One entry of `mcpServers`. */
export type McpServerEntry = StdioServerEntry | HttpServerEntry | OpenApiServerEntry | CustomServerEntry;

/** A value, or a function of the caller that gives it. */
type ForCaller<Value> = Value | ((caller: Caller) => Value | Promise<Value>);

/** How callers are told apart, and how many connections stay open for them. */
interface PerUserOptions {
  /**
   * Whose connection a caller gets. It is synchronous, and has to include the tenant if ids may repeat. A
   * caller without a key is refused. Default: what `server.identify` gives, or else the token's subject.
   */
  key?: (caller: Caller) => string | number | null | undefined;
  /** How long a connection that nobody uses stays open. Default: 5 minutes. */
  idleMs?: number;
  /**
   * How many connections may be open. The one unused for longest makes room, but a user who has two children,
   * as after a new token, can replace only their own. Default: 1,000, or 50 children.
   */
  max?: number;
}

type With<Entry, Changed> = Omit<Entry, keyof Changed> & Changed & { perUser: true | PerUserOptions };

/** An entry of `mcpServers` whose users each have their own connection, credentials and tool list. */
export type PerUserServerEntry =
  | With<StdioServerEntry, { env?: ForCaller<StdioServerEntry['env']> }>
  | With<HttpServerEntry, { authProvider?: ForCaller<HttpServerEntry['authProvider']>; oauth?: OAuthOptions }>
  | With<OpenApiServerEntry, object>
  | With<CustomServerEntry, { transport(caller: Caller): Transport | Promise<Transport> }>;

/** The app's own rules for a remote server's tools, by the server's names for them or by globs. */
export type ToolOverrides = Readonly<Record<string, ToolOverride>>;

/** Who may use a remote server, or one of its tools. They hold for every caller, the app's own code included. */
export interface AccessRules {
  /** OAuth scopes that a caller must hold, all of them. */
  scopes?: readonly string[];
  /** As on a tool's method, such as `UseGuards(RolesGuard)` and `Roles('sales')`. The global guards then run too. */
  decorators?: Decorators;
}

/** The app's own rules for one remote tool. */
export interface ToolOverride extends AccessRules {
  /** Its whole name in the registry, with no prefix added. A rule whose key is a glob cannot have one. */
  name?: string;
  description?: string;
  /** Arguments that the app sets: values, or functions of the call's context. Callers neither see nor set them. */
  fixed?: FixedArguments;
  /** Asks the user first, as for `@Tool`. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- a remote's input has no type
  confirm?: Confirmation<any>;
}

type FixedValue = string | number | boolean | object | null | undefined;

/** Arguments that the app sets itself, by name. A function may be async. */
export type FixedArguments = Readonly<Record<string, ((context: ToolContext) => unknown) | FixedValue>>;

/** HTTP headers. One that is `undefined` is left out. */
export type HeaderValues = Record<string, string | undefined>;

export type ServerEntry = McpServerEntry | PerUserServerEntry;

export const DEFAULT_CONNECT_TIMEOUT_MS = 5000;

export function isPerUser(entry: ServerEntry): entry is PerUserServerEntry {
  return 'perUser' in entry && Boolean(entry.perUser);
}

export function isOpenApi(entry: ServerEntry): entry is OpenApiServerEntry {
  return 'openapi' in entry && entry.openapi !== undefined;
}

/** An `openapi` entry whose patterns are spelt as its tools are, so that `admin.*` also finds the tool of `admin.wipe`. */
export function withToolSpelling(entry: OpenApiServerEntry): OpenApiServerEntry {
  const spelt = (pattern: string): string =>
    pattern.replace(/[^\w*?[\]{}(),!|+@-]+/g, '_').replace(/^_|_$/g, '');
  const { include, exclude, tools } = entry;
  const rules = tools && Object.fromEntries(Object.entries(tools).map(([key, rule]) => [spelt(key), rule]));
  return { ...entry, include: include?.map(spelt), exclude: exclude?.map(spelt), tools: rules };
}

/**
 * For an `include` or `exclude` list that was read from a host's config file, the patterns that the file applies to
 * every server. They may be meant for another server, so there is no warning if they match none of this one's tools.
 */
export const fileWidePatterns = new WeakMap<readonly string[], readonly string[]>();

/** Built on first use, since an app without remote servers would pay for them at every start. */
let schemas: ReturnType<typeof buildSchemas> | undefined;

/** Throws an error that names what is wrong with an entry of `mcpServers`. */
export function checkEntry(name: string, entry: unknown): void {
  schemas ??= buildSchemas();
  checkOptions(schemas.name, name);
  const given = isObject(entry) ? entry : {};
  const [kind, other] = (['command', 'url'] as const).filter((key) => given[key] !== undefined);
  if (other) throw new Error('it has both command and url. Keep one of them.');
  if (given.openapi !== undefined && kind !== 'url')
    throw new Error('it has openapi, and no url. Give it the address that its requests go to.');
  if (!kind && !given.transport) throw new Error('it has neither command nor url. Give it one of them.');
  const ofCaller = ['env', 'authProvider'].filter((key) => typeof given[key] === 'function');
  if (ofCaller[0] && !given.perUser)
    throw new Error(`its ${ofCaller[0]} is a function, but all callers share one connection. Add perUser.`);
  if (given.oauth && !given.perUser)
    throw new Error("its oauth signs in each user's own account. Add perUser.");
  if (given.oauth && given.authProvider)
    throw new Error('it has both oauth and authProvider. Keep one of them.');
  if (given.perUser && given.required)
    throw new Error('it is perUser, so nothing connects at boot. Remove required.');
  // What `env` and `authProvider` functions return is checked when they are called for a user.
  checkOptions(schemas[given.openapi === undefined ? (kind ?? 'transport') : 'openapi'], {
    ...given,
    ...Object.fromEntries(ofCaller.map((key) => [key, undefined])),
  });
  if (isObject(given.headers)) checkHeaders(given.headers as HeaderValues);
}

/** The same for the options of `McpToolAdapter`. */
export function checkAdapterOptions(given: unknown): void {
  checkOptions((schemas ??= buildSchemas()).adapter, given);
}

/** Throws for an invalid header, naming it. Node's own error would repeat the value, which is often a token. */
export function checkHeaders(headers: HeaderValues = {}): HeaderValues {
  for (const [name, value] of Object.entries(headers)) {
    try {
      validateHeaderName(name);
      if (value !== undefined) validateHeaderValue(name, value);
    } catch {
      throw new Error(
        `the header ${quote(name)} has a character that HTTP does not allow, such as a line break or one outside Latin-1.`,
      );
    }
  }
  return headers;
}

function buildSchemas(): Record<'name' | 'adapter' | 'command' | 'url' | 'openapi' | 'transport', z.ZodType> {
  const name = z.string().refine((given) => given.trim() !== '' && !given.includes('__') && given !== LOCAL, {
    error: `a server's name is not empty, has no "__" and is not "${LOCAL}". Rename it`,
  });
  const text = z.string().refine((value) => !value.includes('\0'), 'expected text without a NUL character');
  const selection = {
    include: texts,
    exclude: texts,
    maxResultBytes: count,
    expose: z.boolean(),
    tags: texts,
  };
  const access = { scopes: commonOptions.scopes, decorators: z.array(aFunction).optional() };
  const override = options({
    ...access,
    name: toolName,
    description: z.string(),
    fixed: z.record(z.string(), z.unknown()),
    confirm: confirmOption,
  }).partial();
  const common = options({
    ...selection,
    expose: z.literal([true, false, 'all'], "expected true, false or 'all'"),
    prefix: z.string(),
    required: z.boolean(),
    protocol: z.enum(['auto', 'modern', 'legacy']),
    timeoutMs: milliseconds,
    connectTimeoutMs: milliseconds,
    heartbeatMs: milliseconds,
    onElicit: aFunction,
    ...access,
    perUser: z.union(
      [z.boolean(), options({ key: aFunction, idleMs: milliseconds, max: count }).partial()],
      'expected true, or { key, idleMs, max }',
    ),
    tools: z.record(z.string().min(1), override).superRefine(checkNewNames),
    maxConcurrent: count,
    maxPendingBytes: count,
    maxListBytes: count,
  }).partial().shape;
  const address = {
    url: z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
      .refine(
        (url) => !new URL(url).username && !new URL(url).password,
        'move the user and password to an Authorization header',
      ),
    headers: z
      .union(
        [aFunction, z.record(z.string(), z.string().optional())],
        'expected an object of strings, or a function',
      )
      .optional(),
    dispatcher: withMethods('a dispatcher of undici, such as an Agent', 'dispatch').optional(),
  };
  const webUrl = z.url({ protocol: /^https?$/, error: 'expected an http or https URL' });
  const oauth = options({
    redirectUrl: webUrl,
    // Either may be empty, as in the template of an `.env` file.
    clientId: z.string().optional(),
    clientSecret: z.string().optional(),
    scopes: commonOptions.scopes,
    issuer: webUrl.optional(),
  }).refine(({ clientId, clientSecret }) => clientId || !clientSecret, {
    path: ['clientId'],
    error: 'expected the id that belongs to the clientSecret',
  });
  const { protocol: _protocol, ...ofService } = common;
  const header = z.string().refine((given) => !isReservedHeader(given), 'no argument can set this header');
  const withHeaders = override.extend({ in: z.record(header, z.literal('header')).optional() });
  return {
    name,
    adapter: options({ ...selection, name }).partial(),
    command: options({
      type: z.literal('stdio').optional(),
      command: text.min(1),
      args: z.array(text).optional(),
      env: z.record(z.string(), text.optional()).optional(),
      cwd: text.optional(),
      ...common,
    }),
    url: options({
      type: z.enum(['http', 'sse']).optional(),
      ...address,
      oauth: oauth.optional(),
      authProvider: z
        .custom(
          (value) => isObject(value) && ('token' in value || 'tokens' in value),
          'expected an OAuth provider, or an object with token()',
        )
        .optional(),
      ...common,
    }),
    openapi: options({
      openapi: z.union([text.min(1), z.custom(isObject)], 'expected a path, a URL or the document'),
      ...address,
      ...ofService,
      tools: z.record(z.string().min(1), withHeaders).superRefine(checkNewNames).optional(),
    }),
    transport: options({ transport: aFunction, ...common }),
  };
}

function checkNewNames(overrides: Record<string, { name?: string }>, context: z.RefinementCtx): void {
  const taken = new Set<string>();
  for (const [key, { name }] of Object.entries(overrides)) {
    if (name === undefined) continue;
    const refuse = (message: string): void =>
      context.addIssue({ code: 'custom', path: [key, 'name'], message });
    if (isGlob(key)) refuse("a glob may match several tools. Give the name under one tool's own");
    else if (taken.has(name)) refuse(`another tool has the name ${quote(name)} already. Change one`);
    taken.add(name);
  }
}
