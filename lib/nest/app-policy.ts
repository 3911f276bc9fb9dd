import type { Type } from '@nestjs/common';
import { checkAccess } from '../call/call-chain.js';
import type { Caller, Definition, ToolMiddleware } from '../call/call.types.js';
import type { EnhancerSteps, Invoker, Operation, Step } from '../call/operation.js';
import type { Policy } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import { middlewareStep } from '../call/steps.js';
import { messageOf } from '../support/errors.js';
import { withoutUndefined } from '../support/json.js';
import { logFailure } from '../support/log.js';
import type { ToolCallback } from '../tool/tool.types.js';
import type { AppEnhancers, Supplier } from './pipeline/app-enhancers.js';
import { type MethodTarget, targetsOf } from './pipeline/method-target.js';
import { enhancerSteps, guardsOnly } from './pipeline/pipeline.js';

/** One entry of the `middleware` option: a provider's class, an object, or a function. */
export type MiddlewareEntry = Type<ToolMiddleware> | ToolMiddleware | ToolMiddleware['use'];

/** The settings that a policy is made of. */
interface PolicySettings {
  readonly middleware?: readonly MiddlewareEntry[];
  readonly skipInterceptors?: readonly Type[];
  readonly server?: {
    readonly visible?: (definition: Definition, caller: Caller) => boolean | Promise<boolean>;
    readonly visibilityGuards?: readonly Type[];
  };
}

/** The part of a `Feature` that concerns the app's tools and their calls. */
export interface CallFeature {
  /** Tools to register as the app's own. It is asked once, when Nest has created every provider. */
  tools?(): readonly ToolCallback[];
  /**
   * A step for the calls of one operation, after the guards and before the tool middleware. It is asked when the
   * operation is bound, and not for each call. A step that keeps the call for later runs `checkInput` first, which
   * validates the arguments and asks for any confirmation, and finishes the call with `performAdmitted`.
   */
  step?(operation: Operation, checkInput: Invoker): Step | undefined;
}

/** The policy of a Nest app: its limits, its log, its enhancers, its middleware and what it hides. */
export class AppPolicy implements Policy {
  readonly standalone = false;
  readonly middleware: readonly Step[];
  readonly shows: Policy['shows'];
  /** Filled before any tool is bound. */
  readonly features: CallFeature[] = [];
  /** The classes whose methods have become tools, in whichever way. */
  readonly boundClasses = new Set<Type>();
  /** What to look up at boot. Gone after that: a later tool looks its own enhancers up when first called. */
  private unprepared?: (() => Promise<unknown>)[] = [];
  private readonly visibilitySteps = new WeakMap<Operation, Step[]>();

  constructor(
    readonly runtime: Runtime,
    private readonly enhancers: AppEnhancers,
    private readonly settings: PolicySettings,
  ) {
    const { middleware = [], server = {} } = settings;
    const hides = server.visible || server.visibilityGuards?.length;
    this.middleware = middleware.map((entry, index) => this.stepOf(entry, `middleware.${index}`));
    this.shows = hides ? this.isVisible.bind(this) : undefined;
  }

  featureSteps(operation: Operation, checkInput: Invoker): Step[] {
    return this.features.flatMap((feature) => feature.step?.(operation, checkInput) ?? []);
  }

  enhancersOf(operation: Operation): EnhancerSteps {
    return targetsOf(operation)
      .map((target) => this.stepsFor(target))
      .reduce((outer, inner) => ({
        ...inner,
        guards: (call, args, next) => outer.guards(call, args, () => inner.guards(call, args, next)),
      }));
  }

  /** Warnings about `visibilityGuards` that apply to none of the operations, and so hide nothing. */
  idleVisibilityGuards(operations: () => Operation[]): string[] {
    return (this.settings.server?.visibilityGuards ?? [])
      .filter((type) => !this.enhancers.appliesGuard(type, operations().flatMap(targetsOf)))
      .map(
        ({ name }) =>
          `server.visibilityGuards names ${name}, which applies to no tool, and so hides nothing. Make it a global guard, or put it in a tool's @UseGuards.`,
      );
  }

  /** Looks up every enhancer that needs no request, so that one that cannot be applied stops the boot. */
  async prepare(): Promise<void> {
    const lookups = this.unprepared ?? [];
    this.unprepared = undefined;
    for (const lookUp of lookups) await lookUp();
  }

  /** If a rule throws, the item is hidden. Returns a promise only if a rule does, to keep the usual case fast. */
  private isVisible(operation: Operation, { request, auth, skipGuards }: Caller): boolean | Promise<boolean> {
    const types = this.settings.server?.visibilityGuards;
    const caller = withoutUndefined({ request, auth, skipGuards });
    if (!types?.length || skipGuards) return this.askVisibleOption(operation, caller);
    const access =
      this.visibilitySteps.get(operation) ??
      targetsOf(operation).map((target) => guardsOnly(target, this.enhancers.guardsAmong(types, target)));
    this.visibilitySteps.set(operation, access);
    // The guards come first, since one of them may put the user on the request.
    return checkAccess({ operation, policy: this, access }, {}, caller).then(
      ({ refusal }) => !refusal && this.askVisibleOption(operation, caller),
    );
  }

  private askVisibleOption({ definition }: Operation, caller: Caller): boolean | Promise<boolean> {
    const { server } = this.settings;
    const hide = (error: unknown): false => {
      logFailure(this.runtime.log, `server.visible failed, so "${definition.name}" is hidden`, error);
      return false;
    };
    try {
      const verdict = server?.visible ? server.visible(definition, caller) : true;
      return typeof verdict === 'boolean' ? verdict : Promise.resolve(verdict).then(Boolean, hide);
    } catch (error) {
      return hide(error);
    }
  }

  private stepsFor(target: MethodTarget): EnhancerSteps {
    const { resolve, prepare } = this.enhancers.resolverFor(target, this.settings.skipInterceptors ?? []);
    this.unprepared?.push(prepare);
    if (target.key) this.boundClasses.add(target.type);
    return enhancerSteps(target, resolve);
  }

  private stepOf(entry: MiddlewareEntry, option: string): Step {
    if (!isClass(entry)) {
      const instance = typeof entry === 'function' ? { use: entry } : entry;
      return middlewareStep(option, () => instance);
    }
    let lookup: Promise<Supplier> | undefined;
    const lookUp = (): Promise<Supplier> => (lookup ??= this.provide(entry, option));
    this.unprepared?.push(lookUp);
    return middlewareStep(entry.name, async (call) => {
      this.enhancers.checkBuilt();
      return this.enhancers.supply<ToolMiddleware>(await lookUp(), call.request);
    });
  }

  private async provide(type: Type, option: string): Promise<Supplier> {
    const supplier = await this.enhancers.supplierFor(type).catch((cause: unknown) => {
      const message = `${option}: ${type.name} cannot be created. List it in the providers of a module.`;
      throw new Error(`${message} ${messageOf(cause)}`, { cause });
    });
    if ('scoped' in supplier || typeof Object(supplier.shared).use === 'function') return supplier;
    throw new Error(`${option}: ${type.name} is no middleware. Give it a method use(call, next).`);
  }
}

function isClass(entry: MiddlewareEntry): entry is Type<ToolMiddleware> {
  return typeof entry === 'function' && /^class\b/.test(Function.prototype.toString.call(entry));
}
