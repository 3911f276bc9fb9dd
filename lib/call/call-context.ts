import { withoutUndefined } from '../support/json.js';
import type { Call } from './call.js';
import type { CallOptions, ElicitHandler, ToolContext } from './call.types.js';
import { ask, confirm, elicit } from './question.js';

const CONTEXT = Symbol('context');

/** Its members are own properties, so that it can be destructured and spread into call options. */
class CallContext implements ToolContext {
  // One getter for all contexts keeps them cheap to make; the signal itself is made on first use.
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    get(this: CallContext) {
      return this.#call.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly #call: Call;
  readonly request: ToolContext['request'];
  readonly auth: ToolContext['auth'];
  readonly skipGuards?: boolean;
  readonly onElicit?: ElicitHandler;

  constructor(call: Call) {
    this.#call = call;
    ({ request: this.request, auth: this.auth, skipGuards: this.skipGuards } = call.options);
    this.onElicit = call.options.onElicit && ((question) => ask(call, question));
    Object.defineProperty(this, 'signal', CallContext.#signal);
  }

  get definition(): ToolContext['definition'] {
    return this.#call.operation.definition;
  }

  get arguments(): unknown {
    return this.#call.args;
  }

  get mcp(): ToolContext['mcp'] {
    return this.#call.options.mcpRequest?.mcp;
  }

  readonly progress: ToolContext['progress'] = (progress, total, message) =>
    this.#call.progress(withoutUndefined({ progress, total, message }));

  readonly confirm: ToolContext['confirm'] = (message) => confirm(this.#call, message);

  readonly elicit: ToolContext['elicit'] = (message, schema) => elicit(this.#call, message, schema);
}

export function contextOf(call: Call & { [CONTEXT]?: ToolContext }): ToolContext {
  return (call[CONTEXT] ??= new CallContext(call));
}

/** Options for a callee that does this call's work, and so reports this call's progress. */
export function delegatedOptions(call: Call): CallOptions {
  return { ...contextOf(call), timeoutMs: call.timeoutMs, onProgress: (progress) => call.progress(progress) };
}
