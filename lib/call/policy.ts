import { STDERR_LOG } from '../support/log.js';
import { DEFAULT_LIMITS } from './limits.js';
import type { EnhancerSteps, Operation } from './operation.js';
import { Runtime } from './runtime.js';

/** What an app puts around every call. */
export interface Policy {
  readonly runtime: Runtime;
  /** It belongs to no app, so an app may take its tools over. */
  readonly standalone: boolean;
  enhancersOf(operation: Operation): EnhancerSteps | undefined;
}

/** A policy for tools outside any app: the default limits, and only the enhancers that a tool declares itself. */
export function standalonePolicy(): Policy {
  return {
    runtime: new Runtime(DEFAULT_LIMITS, STDERR_LOG),
    standalone: true,
    enhancersOf: (operation) => operation.ownEnhancers,
  };
}

export const STANDALONE = standalonePolicy();
