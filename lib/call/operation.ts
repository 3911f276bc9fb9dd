import { isObservable, type Observable, takeWhile } from 'rxjs';
import { inexactNumberIn, type Parser } from '../schema/exact-numbers.js';
import { describeIssues } from '../schema/issues.js';
import type { SchemaIssue } from '../schema/schema.types.js';
import { type Chunk, ChunkList } from '../support/byte-streams.js';
import { nextTurn, shouldYield } from '../support/event-loop.js';
import { fileLabelOf, fileLabels } from '../support/file-label.js';
import { nestsDeeperThan } from '../support/json.js';
import type { Call, OperationInfo } from './call.js';
import type { Confirmation } from './call.types.js';
import { maxResultBytes, resultTooLarge } from './failure.js';
import { ToolError } from './tool.error.js';

/** Something to call: a tool, a resource, a prompt or a completion. */
export interface Operation<Result = unknown> extends OperationInfo {
  /**
   * Set if the operation runs guards itself, as a route does. It asks only those, and rejects with their refusal. The
   * chain then puts none of the app's enhancers around the operation.
   */
  readonly askOwnGuards?: Invoker;
  readonly confirm?: Confirmation<never>;
  /** Groups of Nest decorators, where there is no method to carry them. Even the app's own calls are then guarded. */
  readonly decorators?: readonly Decorators[];
  /** The enhancers that it declares itself. They are used when it is called outside an app. */
  readonly ownEnhancers?: EnhancerSteps;
  /** Parses the arguments, and runs the code behind the operation. */
  readonly invoke: Invoker;
  /** Turns the value that `invoke` gave into the result. */
  finish(value: unknown, call: Call): Result | Promise<Result>;
}

/** Nest decorators such as `UseGuards(…)`, given as values. */
export type Decorators = readonly (MethodDecorator | ClassDecorator)[];

/** The part of an operation that comes from the code behind it, and is the same for a tool, a resource and a prompt. */
export type OperationParts = Pick<
  Operation,
  | 'codeLocation'
  | 'entryLabel'
  | 'input'
  | 'invoke'
  | 'ownEnhancers'
  | 'interceptors'
  | 'askOwnGuards'
  | 'isSilent'
>;

/** Runs the rest of a call. */
export type Invoker = (call: Call, args: unknown) => Promise<unknown>;

/** One step of the call chain. It goes on with `next`, or ends the call by throwing. */
export type Step = (call: Call, args: unknown, next: Invoker) => Promise<unknown>;

/** Nest's enhancers around one operation. Pipes are part of a method's `invoke`. */
export interface EnhancerSteps {
  /** Runs the guards. It also looks up all enhancers for the call, so it must come before the other two steps. */
  readonly guards: Step;
  readonly filters: Step;
  readonly interceptors: Step;
}

/** Makes an operation's `invoke` from a function that takes the parsed input. */
export function invokerOf(handler: (input: unknown, call: Call) => unknown): Invoker {
  return async (call, args) => {
    const input = await readInput(call, args);
    call.throwIfAborted();
    return lastValue(await handler(input, call), call);
  };
}

/** Validates and parses a call's arguments, or rejects with `INVALID_ARGUMENTS`. */
export async function readInput(call: Call, args: unknown): Promise<unknown> {
  const { operation, runtime, confirmed } = call;
  if (confirmed && confirmed.args === args) return confirmed.input;
  const issue = nestsTooDeeply(call, args)
    ? { message: `nested more than ${runtime.limits.maxDepth} levels deep` }
    : inexactNumberIn(args, operation.input, parserOf(call));
  const parsed = issue ? { issues: [issue] } : await operation.input.parse(args);
  if (!parsed.issues) return parsed.value;
  throw invalidArguments(call, parsed.issues);
}

function parserOf({ options }: Call): Parser {
  return options.mcpRequest ? 'us' : options.isParsedElsewhere ? 'others' : 'nobody';
}

export function nestsTooDeeply(call: Call, args: unknown): boolean {
  // The HTTP endpoint has checked the arguments that the client sent, but not those that a step has replaced.
  const isChecked = args === call.args && call.options.mcpRequest?.via === 'http';
  return !isChecked && nestsDeeperThan(args, call.runtime.limits.maxDepth);
}

export function invalidArguments({ operation }: Call, issues: readonly SchemaIssue[]): ToolError {
  const message = `${operation.displayName} got invalid arguments: ${describeIssues(issues)}`;
  return new ToolError(message, { code: 'INVALID_ARGUMENTS' });
}

/** Nest's `StreamableFile`, known by its shape so that this folder needs no Nest. */
interface StreamableFile {
  getStream(): unknown;
  getHeaders(): { type?: string; disposition?: unknown };
}

const VALUES_PER_CHECK = 1024;

/** The last value of an Observable or async iterable, or all of a stream or file. Any other value is returned as is. */
export function lastValue(value: unknown, call: Call): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (isObservable(value)) return lastEmitted(value, call);
  if ('getStream' in value && 'getHeaders' in value) return readFile(value as StreamableFile, call);
  return Symbol.asyncIterator in value ? lastYielded(value as AsyncIterable<unknown>, call) : value;
}

async function readFile(file: StreamableFile, call: Call): Promise<unknown> {
  const content = await lastValue(file.getStream(), call);
  const { type, disposition } = file.getHeaders();
  if (ArrayBuffer.isView(content)) fileLabels.set(content, fileLabelOf(type, disposition));
  return content;
}

function lastEmitted(source: Observable<unknown>, call: Call): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let last: unknown;
    // A synchronous Observable keeps timers from firing and cannot be paused, so the timeout is checked by hand.
    const isWanted = (_value: unknown, index: number): boolean => {
      if (index % VALUES_PER_CHECK === VALUES_PER_CHECK - 1) call.clock.check();
      return !call.failure;
    };
    call.onAbort(reject);
    const subscription = source.pipe(takeWhile(isWanted)).subscribe({
      next: (value) => (last = value),
      error: reject,
      complete: () => resolve(last),
    });
    call.onAbort(() => subscription.unsubscribe());
  });
}

/** The chunks of a stream of bytes or text are parts of one value, so they are joined. */
async function lastYielded(source: AsyncIterable<unknown>, call: Call): Promise<unknown> {
  const isStream = 'pipe' in source || 'getReader' in source;
  const isPart = (value: unknown): value is Chunk =>
    ArrayBuffer.isView(value) || (isStream && typeof value === 'string');
  const parts = new ChunkList();
  let last: unknown = isStream ? '' : undefined;
  for await (last of source) {
    if (shouldYield()) await nextTurn();
    call.throwIfAborted();
    if (!isPart(last)) continue;
    parts.add(last);
    if (parts.bytes > maxResultBytes(call)) throw resultTooLarge(call);
  }
  return isPart(last) ? parts.whole() : last;
}
