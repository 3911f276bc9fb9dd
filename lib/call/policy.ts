import { mapInTurns } from '../support/event-loop.js';
import { STDERR_LOG } from '../support/log.js';
import type { Caller } from './call.types.js';
import type { EnhancerSteps, Invoker, Operation, Step } from './operation.js';
import { DEFAULT_LIMITS, Runtime } from './runtime.js';

/** What an app puts around every call. */
export interface Policy {
  readonly runtime: Runtime;
  /** It belongs to no app, so an app may take its tools over. */
  readonly standalone: boolean;
  /** Outermost first. */
  readonly middleware: readonly Step[];
  /** Whether an operation exists for a caller. It never rejects, and is missing when all callers see everything. */
  readonly shows?: (operation: Operation, caller: Caller) => boolean | Promise<boolean>;
  /** The steps that the app's features put between admitting a call and running it. See `Feature.step`. */
  featureSteps?(operation: Operation, checkInput: Invoker): Step[];
  enhancersOf(operation: Operation): EnhancerSteps | undefined;
}

/** A policy for tools outside any app: the default limits, and only the enhancers that a tool declares itself. */
export function standalonePolicy(): Policy {
  return {
    runtime: new Runtime(DEFAULT_LIMITS, STDERR_LOG),
    standalone: true,
    middleware: [],
    enhancersOf: (operation) => operation.ownEnhancers,
  };
}

export const STANDALONE = standalonePolicy();

/** For a tool that stands for a request of the protocol: an app's limits, and none of its enhancers or middleware. */
export function barePolicy({ runtime }: Policy): Policy {
  return {
    runtime,
    standalone: false,
    middleware: [],
    enhancersOf: () => undefined,
  };
}

/** Those items whose operations exist for the caller. Where the policy hides nothing, that is the same array. */
export async function visibleTo<Item>(
  caller: Caller,
  { shows }: Policy,
  items: readonly Item[],
  operationOf: (item: Item) => Operation,
): Promise<readonly Item[]> {
  if (!shows) return items;
  const shown = await Promise.all(await mapInTurns(items, (item) => shows(operationOf(item), caller)));
  return items.filter((_item, index) => shown[index]);
}
