import type { RecordStore } from '../store/record.store.js';
import type { HttpEndpoints } from './http/http-endpoints.js';
import type { ServerHost } from './server-host.js';

// How `McpToolsModule` and `McpSignInModule` find each other. Neither imports the other.

/**
 * The token of a value that `McpSignInModule` provides. It depends on nothing, since that module's options may come from
 * a service that injects the registry, and so has to wait for `McpToolsModule`.
 */
export const HAS_SIGN_IN = 'nestjs-mcp-tools:has-sign-in';

/** The token of the `ModuleParts`. */
export const MODULE_PARTS = 'nestjs-mcp-tools:parts';

/** What the sign-in builds on. */
export interface ModuleParts {
  readonly serverHost: ServerHost;
  readonly endpoints: HttpEndpoints;
  readonly store: RecordStore;
}
