import type { AuthProvider, OAuthClientProvider, Transport } from '@modelcontextprotocol/client';
import type { Caller, CallOptions, ElicitHandler } from '../call/call.types.js';
import type { RemoteToolOptions } from './tools/tool-factory.js';
import type { AccessRules, ToolOverrides } from './tools/tool-overrides.js';
import type { HeaderValues } from './transports/entry-headers.js';

interface CommonEntry extends Omit<RemoteToolOptions, 'expose'>, AccessRules {
  /**
   * Serves its tools onward to this app's MCP clients, behind the app's guards. With `'all'`, its resources, prompts
   * and instructions too. Default: `false`.
   */
  expose?: boolean | 'all';
  /** Replaces the server's name in `<server>__<tool>`. With `''`, the tools keep their own names. */
  prefix?: string;
  /** Stops the boot if the server is not ready within `connectTimeoutMs`. Default: `false`. */
  required?: boolean;
  /** `'modern'` is 2026-07-28, and `'legacy'` the revisions before it. Default: `'auto'`. */
  protocol?: 'auto' | 'modern' | 'legacy';
  /** Overrides `limits.timeoutMs`. */
  timeoutMs?: number;
  /** How long the boot, or a call, waits for a connection. Default: 5 s. */
  connectTimeoutMs?: number;
  /** How often a silent server is asked whether it is there. Default: 10 s. */
  heartbeatMs?: number;
  /** How many calls may be in flight to the server. More fail with `UNAVAILABLE`. Default: 2,000. */
  maxConcurrent?: number;
  /** How much memory the arguments of those calls may take. A single call may take more. Default: 32 MiB. */
  maxPendingBytes?: number;
  /** How much memory the server's tool list may take. A tool counts as at least 2 KiB. Default: 64 MiB. */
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
}

/** A server behind any other transport of the MCP SDK. */
export interface CustomServerEntry extends CommonEntry {
  /** Makes a new transport for each connection. */
  transport(): Transport | Promise<Transport>;
}

/** One entry of `mcpServers`. */
export type McpServerEntry = StdioServerEntry | HttpServerEntry | CustomServerEntry;

/** A value, or a function of the caller that gives it. */
type ForCaller<Value> = Value | ((caller: Caller) => Value | Promise<Value>);

/** How callers are told apart, and how many connections stay open for them. */
export interface PerUserOptions {
  /** Whose connection a caller gets. Without a key there is no call. Default: what `server.identify` gives, or else the token's subject. */
  key?: (caller: Caller) => string | number | null | undefined;
  /** How long a connection that nobody uses stays open. Default: 5 minutes. */
  idleMs?: number;
  /** How many connections may be open. The one unused for longest makes room. Default: 1,000, or 50 children. */
  max?: number;
}

type With<Entry, Changed> = Omit<Entry, keyof Changed> & Changed & { perUser: true | PerUserOptions };

/** An entry of `mcpServers` whose users each have their own connection, credentials and tool list. */
export type PerUserServerEntry =
  | With<StdioServerEntry, { env?: ForCaller<StdioServerEntry['env']> }>
  | With<HttpServerEntry, { authProvider?: ForCaller<HttpServerEntry['authProvider']> }>
  | With<CustomServerEntry, { transport(caller: Caller): Transport | Promise<Transport> }>;

export type ServerEntry = McpServerEntry | PerUserServerEntry;

export const DEFAULT_CONNECT_TIMEOUT_MS = 5000;
export const DEFAULT_MAX_CONCURRENT = 2000;
export const DEFAULT_MAX_PENDING_BYTES = 32 * 1024 * 1024;

export function isPerUser(entry: ServerEntry): entry is PerUserServerEntry {
  return 'perUser' in entry && Boolean(entry.perUser);
}
