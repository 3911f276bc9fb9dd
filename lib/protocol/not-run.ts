/**
 * The key in an error's `data` with which a server of this package marks a 503 that it gave before dispatching the
 * request. A gateway knows by it that the call did not run. The two may differ in version, so it must not change.
 */
export const NOT_RUN = 'nestjs-mcp-tools/not-run';

/** The value under `NOT_RUN`. */
export type NotRunReason = 'shutting-down' | 'too-busy';
