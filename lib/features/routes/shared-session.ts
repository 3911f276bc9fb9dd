import { peek } from '../../call/caller.js';
import { isObject, toJsonText } from '../../support/json.js';
import type { RouteRequest } from './route-call.js';

type Done = (error?: unknown) => void;

/** What `express-session` and `@fastify/session` have in common. */
interface Session {
  reload(done: Done): void;
  save(done?: Done): void;
}

/**
 * Keeps the MCP request from overwriting the session that a route has changed. Each of the two requests loads the same
 * session, and the MCP request saves it last, which would undo a sign-out, for example.
 */
export class SharedSession {
  private inner?: RouteRequest;
  private before?: string;

  private constructor(private readonly outer: { session: Session }) {}

  /** `undefined` for a caller without a stored session. */
  static of(request: unknown): SharedSession | undefined {
    const session = peek(request, 'session');
    const isStored = isObject(session) && typeof session.reload === 'function';
    return isStored ? new SharedSession(request as unknown as { session: Session }) : undefined;
  }

  onArrival(inner: RouteRequest): void {
    this.inner = inner;
    this.before = stateOf(inner.session);
  }

  /** Reloads the caller's session if the route has changed it. If the route has destroyed it, it is not saved again. */
  async reloadIfChanged(): Promise<void> {
    if (!this.inner || stateOf(this.inner.session) === this.before) return;
    const { session } = this.outer;
    const isGone = await new Promise((resolve) => session.reload(resolve));
    if (isGone) Object.defineProperty(session, 'save', { value: (done?: Done) => done?.() });
  }
}

/** A session as text, for comparing. The cookie is left out, since its expiry changes with every request. */
function stateOf(session: unknown): string {
  const { cookie: _cookie, ...data } = Object(session) as Record<string, unknown>;
  return toJsonText([Object(session).id ?? Object(session).sessionId, data]);
}
