import type { Call } from '../call/call.js';
import type { ToolResult } from '../call/call.types.js';
import type { JsonObject } from '../support/json.js';
import type { HeaderValues, OpenApiServerEntry } from './server-entry.js';
import type { RemoteList } from './tools/listed-tools.js';

/** A remote that speaks plain HTTP. Its client asks it for the tools and makes the calls, in place of an MCP connection. */
export interface HttpService {
  /** Rejects with a `ConnectionError`. `headers` gives the entry's headers for listing, and `signal` aborts once nobody waits. */
  list(headers: () => Promise<HeaderValues | undefined>, signal: AbortSignal): Promise<RemoteList>;
  /** Calls a tool of the last list. */
  call(tool: string, args: JsonObject, headers: HeaderValues | undefined, call: Call): Promise<ToolResult>;
}

/** Makes the service of one client. The clients of a `perUser` entry have the same `server`, and may share by it. */
export type ServiceMaker = (entry: OpenApiServerEntry, server: object) => Promise<HttpService>;
