import { accessEnded } from '../call/renew-credential.js';
import { ToolError } from '../call/tool.error.js';
import type { RemoteServers } from '../client/mcp.connections.js';
import type { HttpEndpoints } from '../server/http/http-endpoints.js';
import type { ServerHost } from '../server/server-host.js';
import { attempt, messageOf } from '../support/errors.js';
import { digest } from '../support/text.js';

const TOPIC = 'caller revoked';

/** Ends what the module runs and keeps for a user, as when they leave. */
export class McpAccess {
  /** @internal */
  constructor(
    private readonly serverHost: ServerHost,
    private readonly endpoints: HttpEndpoints,
    private readonly remotes: RemoteServers,
  ) {
    serverHost.replicas.on<string>(TOPIC, (caller) => this.stopWorkOf(caller));
  }

  /**
   * Ends a caller's calls, questions, jobs, streams and connections on every replica, and deletes their kept
   * results and the accounts that they connected with `oauth`. It bans nobody, so have your guards refuse the
   * user first. A finished task stays until it expires.
   *
   * While the store or the queue is down, it does what it can, and rejects with `UNAVAILABLE`. It is safe to
   * repeat. A replica that is cut off from the bus lets its running calls finish.
   *
   * A connected account belongs to the `callerId` of the request that finished its sign-in. If that request
   * had none, it belongs to the first caller who used it. So if a user has one id in the browser and another
   * in a token, revoke both.
   */
  async revoke(callerId: string | number): Promise<void> {
    if (!['string', 'number'].includes(typeof callerId) || callerId === '')
      throw new TypeError('McpAccess.revoke needs a callerId, as events and ToolContext have it.');
    const id = String(callerId);
    const { app, replicas } = this.serverHost;
    const askFeatures = (): Promise<unknown>[] => app.features.map(async (feature) => feature.revoke?.(id));
    // The queued jobs go first, or they would start in the slots that the running ones leave.
    await Promise.allSettled(askFeatures());
    replicas.publish(TOPIC, digest(id));
    // The caller's calls may have queued a job or kept a result meanwhile.
    const outcomes = await Promise.allSettled([
      ...askFeatures(),
      ...[...this.remotes.byName.values()].map(async ({ signIns }) => signIns?.endOf(id)),
    ]);
    const cause: unknown = outcomes.find((outcome) => outcome.status === 'rejected')?.reason;
    if (!cause) return;
    const message = `Not all of the caller's access has ended, so revoke it again. ${messageOf(cause)}`;
    throw new ToolError(message, { code: 'UNAVAILABLE', cause });
  }

  private stopWorkOf(digested: string): void {
    const { calls, identities } = this.serverHost.app.runtime;
    const isMeant = (id: string | undefined): boolean => id !== undefined && digest(id) === digested;
    for (const call of calls.where())
      if (isMeant(attempt(() => call.identity.id))) call.abort(accessEnded(call.operation.displayName));
    for (const stream of [...this.endpoints.streams.listeners]) if (isMeant(stream.callerId)) stream.end();
    for (const { users } of this.remotes.byName.values())
      users?.closeFor((caller) => isMeant(identities.idOf(caller)));
  }
}
