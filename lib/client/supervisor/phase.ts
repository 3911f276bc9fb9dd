import type { RemoteConnection } from '../connection/remote-connection.js';
import type { HealthMonitor } from './health-monitor.js';
import type { ListTrigger } from './list-trigger.js';

/**
 * Where a supervisor stands, with what it holds there.
 * ```
 * connecting ─► ready ─► waiting ─► connecting …        any ─► closed
 *     └───────────┴────► unauthorized ─► connecting
 * ```
 */
export type Phase =
  | { is: 'connecting'; attempt: AbortController }
  | { is: 'ready'; connection: RemoteConnection; monitor: HealthMonitor; lists: ListTrigger; since: number }
  | { is: 'waiting'; timer: NodeJS.Timeout; since: number; delay: number }
  | { is: 'new' | 'unauthorized' | 'closed' };

export interface Timing {
  readonly heartbeatMs: number;
  /** How long the first attempt may take. Later ones get more. */
  readonly attemptMs: number;
  /** One user's connection sends nothing while it is idle, since a thousand of them would keep both sides busy. */
  readonly isOneUsers: boolean;
}
