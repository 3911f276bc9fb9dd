import type { Type } from '@nestjs/common';
import { refusalBy } from '../call/call-chain.js';
import type { Caller, Definition } from '../call/call.types.js';
import type { Operation, Step } from '../call/operation.js';
import type { Policy } from '../call/policy.js';
import { withoutUndefined } from '../support/json.js';
import { logFailure } from '../support/log.js';
import type { AppEnhancers } from './pipeline/app-enhancers.js';
import { targetsOf } from './pipeline/operation-targets.js';
import { guardsOnly } from './pipeline/pipeline.js';

/** The app's two ways to hide something from a caller. */
export interface VisibilityRules {
  readonly visible?: (definition: Definition, caller: Caller) => boolean | Promise<boolean>;
  readonly visibilityGuards?: readonly Type[];
}

/** Decides what exists for a caller. A rule that fails hides. */
export class Visibility {
  private readonly guardSteps = new WeakMap<Operation, Step[]>();

  constructor(
    private readonly rules: VisibilityRules,
    private readonly enhancers: AppEnhancers,
    private readonly policy: Policy,
  ) {}

  async shows(operation: Operation, { request, auth, skipGuards }: Caller): Promise<boolean> {
    const { visible, visibilityGuards = [] } = this.rules;
    const caller = withoutUndefined({ request, auth, skipGuards });
    // The guards come first, since one of them may put the user on the request.
    if (visibilityGuards.length > 0 && !skipGuards) {
      for (const step of this.stepsFor(operation, visibilityGuards))
        if (await refusalBy([step], { operation, policy: this.policy }, {}, caller)) return false;
    }
    try {
      return !visible || Boolean(await visible(operation.definition, caller));
    } catch (error) {
      logFailure(
        this.policy.runtime.log,
        `server.visible failed, so "${operation.definition.name}" is hidden`,
        error,
      );
      return false;
    }
  }

  private stepsFor(operation: Operation, types: readonly Type[]): Step[] {
    const steps =
      this.guardSteps.get(operation) ??
      targetsOf(operation).map((target) => {
        const guardsFor = this.enhancers.guardsAmong(types, target);
        return guardsOnly(target, (call) => guardsFor(call.request));
      });
    this.guardSteps.set(operation, steps);
    return steps;
  }
}
