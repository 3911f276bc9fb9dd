import type { Call } from './call.js';
import type { CallOptions, ElicitHandler, ToolContext, ToolProgress } from './call.types.js';
import { ask, confirm, elicit } from './question.js';

const CONTEXT = Symbol.for('nestjs-mcp-tools.call-context');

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
  readonly request: ToolContext['request'];
  readonly auth: ToolContext['auth'];
  readonly skipGuards?: boolean;
  readonly onElicit?: ElicitHandler;

  constructor(call: Call, args: unknown) {
    this.#call = call;
    this.#args = args;
    ({ request: this.request, auth: this.auth, skipGuards: this.skipGuards } = call.options);
    this.onElicit = call.options.onElicit && ((question) => ask(call, question));
    Object.defineProperty(this, 'signal', CallContext.#signal);
  }

  get definition(): ToolContext['definition'] {
    return this.#call.operation.definition;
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
  return args === call.args ? (call[CONTEXT] ??= new CallContext(call, args)) : new CallContext(call, args);
}

/** Options for a callee that does this call's work, and so reports this call's progress. */
export function delegatedOptions(call: Call): CallOptions {
  return { ...contextOf(call), timeoutMs: call.timeoutMs, onProgress: (progress) => call.progress(progress) };
}
