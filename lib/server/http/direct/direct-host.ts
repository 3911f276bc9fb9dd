import type { EndpointCatalog } from '../../endpoint-catalog.js';
import type { ServerHost } from '../../server-host.js';
import type { SessionSettings } from '../legacy/session-settings.js';
import type { Tracing } from './tracing.js';

/** What the direct calls of one endpoint share. */
export interface DirectHost {
  readonly serverHost: ServerHost;
  readonly catalog: EndpointCatalog;
  readonly settings: SessionSettings;
  /** The `_meta` that names the server, in protocol 2026-07-28. */
  readonly stamp: object;
  /** Only in an app with `openTelemetry`. */
  readonly tracing?: Tracing;
}
