import type { Log } from '../support/log.js';
import { Slots } from '../support/slots.js';
import { settlesWithin } from '../support/waiting.js';
import { CallEvents } from './call-events.js';
import type { Limits } from './limits.js';
import { ToolError } from './tool.error.js';

/** A running call, as the shutdown sees it. */
interface Abortable {
  abort(error: ToolError): void;
}

/** What the calls of one app share. */
export class Runtime {
  readonly calls = new Slots<Abortable>();
  readonly events: CallEvents;

  constructor(
    readonly limits: Limits,
    readonly log: Log,
  ) {
    this.events = new CallEvents(log);
  }

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    await settlesWithin(ms, this.calls.whenEmpty());
    for (const call of this.calls.where()) call.abort(shutDown());
  }
}

export function shutDown(): ToolError {
  return new ToolError('The server shut down before the call finished.', { code: 'ABORTED' });
}
