import type { Call } from '../call/call.js';
import { ToolError } from '../call/tool.error.js';
import { type Holder, Share, type SharedLimit } from '../support/shared-limit.js';

/** What the calls of all MCP clients share. */
export interface CallLimits {
  /** `limits.maxCalls` */
  readonly calls: SharedLimit;
  /** `limits.maxPendingBytes` */
  readonly pendingBytes: SharedLimit;
}

/** The room that one call of an MCP client takes. */
export class CallAdmission implements Holder {
  private readonly place: Share;
  private memory?: Share;
  private ended = false;

  constructor(
    private readonly limits: CallLimits,
    private readonly call: Call,
  ) {
    this.place = new Share(limits.calls, this);
  }

  /** Neither one caller nor one stalled tool may take all. */
  holderNames(): string[] {
    const { operation, identity } = this.call;
    return [`operation ${operation.displayName}`, ...(identity.name ? [`caller ${identity.name}`] : [])];
  }

  /** Aborts the call, before any of its steps, if there is no room. */
  enter(): void {
    if (this.place.tryResize(1)) return;
    const message = `${this.call.operation.displayName} was not run, because the server is busy with too many calls. It is safe to try again shortly.`;
    this.call.abort(new ToolError(message, { code: 'UNAVAILABLE' }));
  }

  /** A call that waits for its user counts as an open question instead, so that idle users keep no calls out. */
  async whileAsking<Answer>(ask: () => Answer | Promise<Answer>): Promise<Answer> {
    this.place.resize(0);
    try {
      return await ask();
    } finally {
      if (!this.ended) this.place.resize(1);
    }
  }

  /** A suspended call outlives its request, and has to answer for that request's memory itself. */
  keepRequest(bytes: number): void {
    const { operation } = this.call;
    if (this.memory || this.ended) return;
    const memory = new Share(this.limits.pendingBytes, this);
    if (!memory.tryResize(bytes)) {
      const message = `${operation.displayName} has to ask the user, and the server has no room to keep the call meanwhile. It is safe to try again later.`;
      throw new ToolError(message, { code: 'UNAVAILABLE' });
    }
    this.memory = memory;
  }

  leave(): void {
    this.ended = true;
    this.place.resize(0);
    this.memory?.resize(0);
  }
}
