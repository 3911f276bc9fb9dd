import { STDERR_LOG } from '../support/log.js';
import { mapInTurns } from '../support/turns.js';
import type { Caller } from './call.types.js';
import { identityOf } from './identity.js';
import { DEFAULT_LIMITS } from './limits.js';
import type { EnhancerSteps, Operation, Step } from './operation.js';
import { Runtime } from './runtime.js';
import type { TaskIntake } from './task-step.js';

/** What an app puts around every call. */
export interface Policy {
  readonly runtime: Runtime;
  /** It belongs to no app, so an app may take its tools over. */
  readonly standalone: boolean;
  /** Outermost first. */
  readonly middleware: readonly Step[];
  /** Whether an operation exists for a caller. It never rejects, and is missing when all callers see everything. */
  readonly shows?: (operation: Operation, caller: Caller) => Promise<boolean>;
  /** Without it, a task tool runs where it is called. */
  readonly tasks?: TaskIntake;
  /** Who owns a question, a task or a session. `''` is "no identity". */
  readonly identify: (caller: Caller) => string;
  enhancersOf(operation: Operation): EnhancerSteps | undefined;
  hasGlobalGuards(): boolean;
}

/** A policy for tools outside any app: the default limits, and only the enhancers that a tool declares itself. */
export function standalonePolicy(): Policy {
  return {
    runtime: new Runtime(DEFAULT_LIMITS, STDERR_LOG),
    standalone: true,
    middleware: [],
    identify: identityOf,
    enhancersOf: (operation) => operation.ownEnhancers,
    hasGlobalGuards: () => false,
  };
}

export const STANDALONE = standalonePolicy();

/** For a tool that stands for a request of the protocol: an app's limits, and none of its enhancers or middleware. */
export function barePolicy({ runtime, identify }: Policy): Policy {
  return {
    runtime,
    identify,
    standalone: false,
    middleware: [],
    enhancersOf: () => undefined,
    hasGlobalGuards: () => false,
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
