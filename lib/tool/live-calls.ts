import { ToolError } from './tool.error.js';
import { within } from './waiting.js';

interface Abortable {
  abort(error: ToolError): void;
}

/** The calls that are running, so that a shutdown can wait for them. */
export class LiveCalls {
  private readonly calls = new Set<Abortable>();
  private onIdle?: () => void;

  add(call: Abortable): void {
    this.calls.add(call);
  }

  delete(call: Abortable): void {
    this.calls.delete(call);
    if (this.calls.size === 0) this.onIdle?.();
  }

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    if (this.calls.size > 0) await within(ms, new Promise<void>((resolve) => (this.onIdle = resolve)));
    for (const call of this.calls) {
      call.abort(new ToolError('The server shut down before the call finished.', { code: 'ABORTED' }));
    }
  }
}
