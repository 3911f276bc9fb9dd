import type { Type } from '@nestjs/common';
import { checkAccess } from '../call/call-chain.js';
import type { Caller, Definition } from '../call/call.types.js';
import type { Operation, Step } from '../call/operation.js';
import type { Policy } from '../call/policy.js';
import { withoutUndefined } from '../support/json.js';
import { logFailure } from '../support/log.js';
import type { AppEnhancers } from './pipeline/app-enhancers.js';
import { targetsOf } from './pipeline/method-target.js';
import { guardsOnly } from './pipeline/pipeline.js';

/** The app's two ways to hide something from a caller. */
export interface VisibilityRules {
  readonly visible?: (definition: Definition, caller: Caller) => boolean | Promise<boolean>;
  readonly visibilityGuards?: readonly Type[];
}

/** Decides which tools, resources and prompts a caller can see. If a rule throws, the item is hidden. */
export class Visibility {
  private readonly guardSteps = new WeakMap<Operation, Step[]>();

  constructor(
    private readonly rules: VisibilityRules,
    private readonly enhancers: AppEnhancers,
    private readonly policy: Policy,
  ) {}

  /** Returns a promise only if a rule does, to keep the usual case fast. */
  shows(operation: Operation, { request, auth, skipGuards }: Caller): boolean | Promise<boolean> {
    const { visibilityGuards = [] } = this.rules;
    const caller = withoutUndefined({ request, auth, skipGuards });
    if (visibilityGuards.length === 0 || skipGuards) return this.askVisibleOption(operation, caller);
    // The guards come first, since one of them may put the user on the request.
    const access = this.stepsFor(operation, visibilityGuards);
    return checkAccess({ operation, policy: this.policy, access }, {}, caller).then(
      ({ refusal }) => !refusal && this.askVisibleOption(operation, caller),
    );
  }

  private askVisibleOption({ definition }: Operation, caller: Caller): boolean | Promise<boolean> {
    const hide = (error: unknown): false => {
      logFailure(this.policy.runtime.log, `server.visible failed, so "${definition.name}" is hidden`, error);
      return false;
    };
    try {
      const verdict = this.rules.visible ? this.rules.visible(definition, caller) : true;
      return typeof verdict === 'boolean' ? verdict : Promise.resolve(verdict).then(Boolean, hide);
    } catch (error) {
      return hide(error);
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
