import type { AuthInfo } from '@modelcontextprotocol/server';
import { accessEnded } from '../call/renew-credential.js';
import type { ModuleParts } from '../server/module-parts.js';
import { grantIdOf } from './grant.verifier.js';

const TOPIC = 'grant ended';
const CALLS_EVERY_MS = 2000;
/** Less often, since there may be thousands, and they carry no data. */
const STREAMS_EVERY_MS = 60_000;

/** A call, a job or a stream of notifications. */
interface Work {
  readonly auth?: AuthInfo;
  end(): void;
}

/**
 * Ends what runs under a grant when that is revoked. The news goes over the bus. A replica also asks the store now and
 * then, since it may have no bus, or have missed a message.
 */
export class RevokedWork {
  private readonly timers = new Set<NodeJS.Timeout>();

  constructor(private readonly parts: ModuleParts) {
    parts.serverHost.replicas.on<string>(TOPIC, (id) => {
      for (const work of [...this.calls(), ...this.streams()]) if (grantIdOf(work.auth) === id) work.end();
    });
  }

  readonly announce = (grantId: string): void => this.parts.serverHost.replicas.publish(TOPIC, grantId);

  start(): void {
    if (this.timers.size > 0) return;
    this.poll(() => this.calls(), CALLS_EVERY_MS);
    this.poll(() => this.streams(), STREAMS_EVERY_MS);
  }

  stop(): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.timers.clear();
  }

  private calls(): Work[] {
    return this.parts.serverHost.app.runtime.calls.where().map((call) => ({
      auth: call.options.auth,
      end: () => call.abort(accessEnded(call.operation.displayName)),
    }));
  }

  private streams(): Work[] {
    return [...this.parts.endpoints.streams.listeners];
  }

  private poll(running: () => Work[], everyMs: number): void {
    const { runtime } = this.parts.serverHost.app;
    const check = async (): Promise<void> => {
      for (const [id, auth] of new Map(running().map(({ auth }) => [grantIdOf(auth), auth])))
        if (id !== undefined && (await runtime.isRevoked?.(auth)) === true) this.announce(id);
      if (this.timers.has(timer)) timer.refresh();
    };
    const timer = setTimeout(() => void check(), everyMs).unref();
    this.timers.add(timer);
  }
}
