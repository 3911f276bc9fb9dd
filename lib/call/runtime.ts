import type { Log } from '../support/log.js';
import { Slots } from '../support/slots.js';
import { settlesWithin } from '../support/waiting.js';
import type { Limits } from './limits.js';
import { ToolError } from './tool.error.js';

/** A running call, as the shutdown sees it. */
interface Abortable {
  abort(error: ToolError): void;
}

/** What the calls of one app share. */
export class Runtime {
  readonly calls = new Slots<Abortable>();

  constructor(
    readonly limits: Limits,
    readonly log: Log,
  ) {}

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    await settlesWithin(ms, this.calls.whenEmpty());
    for (const call of this.calls.where()) {
      call.abort(new ToolError('The server shut down before the call finished.', { code: 'ABORTED' }));
    }
  }
}
