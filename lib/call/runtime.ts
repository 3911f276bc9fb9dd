import { BootLog } from '../support/boot-log.js';
import type { Log } from '../support/log.js';
import { Slots } from '../support/slots.js';
import { settlesWithin } from '../support/waiting.js';
import { CallEvents } from './call-events.js';
import { Identities } from './identity.js';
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
  readonly log: BootLog;
  readonly identities: Identities;

  constructor(
    readonly limits: Limits,
    log: Log,
    callers: ConstructorParameters<typeof Identities>[0] = {},
  ) {
    this.log = new BootLog(log);
    this.identities = new Identities(callers, this.log);
    this.events = new CallEvents(log, this.identities);
  }

  /** Waits for the running calls, and aborts those that outlast `ms`. */
  async drain(ms: number): Promise<void> {
    await settlesWithin(ms, this.calls.whenEmpty());
    for (const call of this.calls.where()) call.abort(new ShutDown());
  }
}

/** Ends a call because the app closes, and not because its caller has given up. */
export class ShutDown extends ToolError {
  constructor() {
    super('The server shut down before the call finished.', { code: 'ABORTED' });
  }
}
