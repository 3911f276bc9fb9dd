import { peek } from '../../call/requests.js';
import { isObject, toJsonText } from '../../support/json.js';
import type { PlatformRequest } from './journey.js';

type Done = (error?: unknown) => void;

/** What `express-session` and `@fastify/session` have in common. */
interface Session {
  reload(done: Done): void;
  save(done?: Done): void;
}

/**
 * The caller's request and the route's each load the same session, and the caller's is saved last. That would undo
 * what the route has done to it, such as signing the user out.
 */
export class SharedSession {
  private inner?: PlatformRequest;
  private before?: string;

  private constructor(private readonly outer: { session: Session }) {}

  /** `undefined` for a caller without a stored session. */
  static of(request: unknown): SharedSession | undefined {
    const session = peek(request, 'session');
    const isStored = isObject(session) && typeof session.reload === 'function';
    return isStored ? new SharedSession(request as unknown as { session: Session }) : undefined;
  }

  onArrival(inner: PlatformRequest): void {
    this.inner = inner;
    this.before = stateOf(inner.session);
  }

  /** Call it once the route has answered. */
  async catchUp(): Promise<void> {
    if (!this.inner || stateOf(this.inner.session) === this.before) return;
    const { session } = this.outer;
    const isGone = await new Promise((resolve) => session.reload(resolve));
    if (isGone) Object.defineProperty(session, 'save', { value: (done?: Done) => done?.() });
  }
}

/** The cookie's expiry moves with every request. */
function stateOf(session: unknown): string {
  const { cookie: _cookie, ...data } = Object(session) as Record<string, unknown>;
  return toJsonText([Object(session).id ?? Object(session).sessionId, data]);
}
