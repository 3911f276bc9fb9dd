import { ToolError } from './tool.error.js';
import { within } from './waiting.js';

interface LiveCall {
  /** Its place among the live calls. */
  slot: number;
  abort(error: ToolError): void;
}

/** The calls that are running, so that a shutdown can wait for them. */
export class LiveCalls {
  // Not a Set: one that grows and shrinks with every call keeps the garbage collector busier than the calls do.
  private readonly calls: LiveCall[] = [];
  private onIdle?: () => void;

  add(call: LiveCall): void {
    call.slot = this.calls.push(call) - 1;
  }

  delete(call: LiveCall): void {
    const last = this.calls.pop() as LiveCall;
    if (last !== call) this.calls[(last.slot = call.slot)] = last;
    if (this.calls.length === 0) this.onIdle?.();
  }

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    if (this.calls.length > 0) await within(ms, new Promise<void>((resolve) => (this.onIdle = resolve)));
    for (const call of [...this.calls]) {
      call.abort(new ToolError('The server shut down before the call finished.', { code: 'ABORTED' }));
    }
  }
}
