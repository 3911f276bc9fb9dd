import type { Call } from './call.js';
import type { CallOptions, ElicitHandler, ToolContext, ToolProgress } from './call.types.js';
import { FOR_CALLER } from './caller.js';
import { ask, confirm, elicit } from './question.js';

const CONTEXT = Symbol.for('nestjs-mcp-tools.call-context');
/** On a context: whether a rate limit has counted its call already, or must not count it. */
export const IS_COUNTED = Symbol.for('nestjs-mcp-tools.is-counted');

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
  readonly #args: unknown;
  readonly #isCheck: boolean;
  readonly [FOR_CALLER] = true;
  readonly request: ToolContext['request'];
  readonly auth: ToolContext['auth'];
  readonly skipGuards?: boolean;
  readonly onElicit?: ElicitHandler;

  constructor(call: Call, args: unknown, isCheck = call.options.isCheck === true) {
    this.#call = call;
    this.#isCheck = isCheck;
    this.#args = args;
    ({ request: this.request, auth: this.auth, skipGuards: this.skipGuards } = call.caller);
    this.onElicit = call.options.onElicit && ((question) => ask(call, question));
    Object.defineProperty(this, 'signal', CallContext.#signal);
  }

  get definition(): ToolContext['definition'] {
    return this.#call.operation.definition;
  }

  get callerId(): string | undefined {
    return this.#call.identity.id;
  }

  get isCheck(): boolean {
    return this.#isCheck;
  }

  get [IS_COUNTED](): boolean {
    return this.#call.isCounted;
  }

  get arguments(): unknown {
    return this.#args;
  }

  get mcp(): ToolContext['mcp'] {
    return this.#call.options.mcpRequest?.mcp;
  }

  readonly progress: ToolContext['progress'] = (progress, total, message) => {
    // Built by hand, since a tool may report each of a million rows.
    const report: { -readonly [Key in keyof ToolProgress]: ToolProgress[Key] } = { progress };
    if (total !== undefined) report.total = total;
    if (message !== undefined) report.message = message;
    this.#call.progress(report);
  };

  readonly onProgress = (progress: ToolProgress): void => this.#call.progressOfInner(progress);

  readonly confirm: ToolContext['confirm'] = (message) => confirm(this.#call, message);

  readonly elicit: ToolContext['elicit'] = (message, schema) => elicit(this.#call, message, schema);
}

/** `args` are for a middleware to which an outer one has passed other arguments than the caller's. */
export function contextOf(call: Call & { [CONTEXT]?: ToolContext }, args: unknown = call.args): ToolContext {
  if (args !== call.args) return new CallContext(call, args);
  const known = call[CONTEXT];
  // A route's guards give the call another request.
  if (known && known.request === call.caller.request) return known;
  return (call[CONTEXT] = new CallContext(call, args));
}

/** The context for a look ahead at the guards of a call that is going to run. */
export function checkContextOf(call: Call): ToolContext {
  return new CallContext(call, call.args, true);
}

/** Options for a callee that does this call's work, and so reports this call's progress. They name no other caller. */
export function delegatedOptions(call: Call): CallOptions {
  const { [FOR_CALLER]: _mark, ...context } = contextOf(call) as CallContext;
  return { ...context, timeoutMs: call.timeoutMs, onProgress: (progress) => call.progress(progress) };
}
