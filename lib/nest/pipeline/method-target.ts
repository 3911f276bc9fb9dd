import type { CanActivate, ExceptionFilter, NestInterceptor, PipeTransform, Type } from '@nestjs/common';
import type { DiscoveryService } from '@nestjs/core';
import type { Decorators, Operation } from '../../call/operation.js';
import type { Method } from '../decorators.js';
import { decorateMethod, ENHANCER_KEYS, listAt, NEST } from '../nest-metadata.js';
import type { Parameter } from '../parameters.js';

export type ProviderRecord = ReturnType<DiscoveryService['getProviders']>[number];
export type ModuleRecord = NonNullable<ProviderRecord['host']>;

/** The object that a method runs on: a given one, or whatever a Nest provider yields for the call. */
export interface Owner {
  readonly instance?: object;
  readonly provider?: ProviderRecord;
  /** Where its enhancers are looked up. */
  readonly module?: ModuleRecord;
}

interface Enhancers {
  guards: CanActivate[];
  interceptors: NestInterceptor[];
  pipes: PipeTransform[];
  filters: ExceptionFilter[];
}

export type EnhancerKind = keyof Enhancers;

/** The method that each kind must have. */
const ENHANCER_METHODS = {
  guards: 'canActivate',
  interceptors: 'intercept',
  pipes: 'transform',
  filters: 'catch',
} as const;
export const ENHANCER_KINDS = Object.keys(ENHANCER_METHODS) as EnhancerKind[];

/** What enhancers see as the class and the handler. Without `key`, it is a placeholder for a tool that is no method. */
export interface MethodTarget {
  readonly type: Type;
  readonly handler: Method;
  readonly key?: string;
  /** For messages, where the class and the key would say nothing. */
  readonly displayName?: string;
  readonly owner: Owner;
  readonly parameters: readonly Parameter[];
  /** Classes or instances, as the decorators got them. */
  readonly enhancers: Record<EnhancerKind, unknown[]>;
}

/** A target with everything instantiated, for one call or for all. */
export interface Resolved extends Enhancers {
  instance?: object;
  /** Those of `interceptors` that are global. */
  globalInterceptors: NestInterceptor[];
  parameterPipes: PipeTransform[][];
  /** Set if a provider or an enhancer could not be created for this call. Only the filters can then be used. */
  failure?: { error: unknown };
}

/** Gives a target's enhancers for one call. It asks for the request only if something is request-scoped. */
export type Resolver = (request: () => object) => Resolved | Promise<Resolved>;

/** An object with one value for each kind of enhancer. */
export function byKind<Item>(pick: (kind: EnhancerKind) => Item): Record<EnhancerKind, Item> {
  return {
    guards: pick('guards'),
    interceptors: pick('interceptors'),
    pipes: pick('pipes'),
    filters: pick('filters'),
  };
}

/** What `@UseGuards` and its kin list on a class and on its handler, the class's first. */
export function declaredEnhancers(type: Type, handler: Method): MethodTarget['enhancers'] {
  return byKind((kind) => [...listAt(NEST[kind], type), ...listAt(NEST[kind], handler)]);
}

/** Returns the enhancer, or throws if it lacks the method of its kind. */
export function checkEnhancer<Enhancer>(
  kind: EnhancerKind,
  enhancer: Enhancer,
  declared: unknown = enhancer,
): Enhancer {
  const method = ENHANCER_METHODS[kind];
  if (typeof (enhancer as Record<string, unknown> | undefined)?.[method] === 'function') return enhancer;
  const name = typeof declared === 'function' ? declared.name : String(declared?.constructor.name);
  throw new Error(`${name} is among its ${kind} but has no ${method} method. Add one, or remove it.`);
}

/** Enhancers for a method outside any app. One that needs injection fails the call: it is never skipped. */
export function withoutApp(target: MethodTarget): Resolver {
  let resolved: Resolved | undefined;
  return () =>
    (resolved ??= {
      ...byKind((kind) => target.enhancers[kind].map((enhancer) => instantiate(kind, enhancer))),
      instance: target.owner.instance,
      globalInterceptors: [],
      parameterPipes: target.parameters.map(({ pipes = [] }) =>
        pipes.map((pipe) => instantiate('pipes', pipe)),
      ),
    } as Resolved);
}

function instantiate(kind: EnhancerKind, enhancer: unknown): unknown {
  if (typeof enhancer !== 'function') return checkEnhancer(kind, enhancer);
  const optional = listAt(NEST.optionalDependencies, enhancer).length;
  if (enhancer.length > optional || listAt(NEST.propertyDependencies, enhancer).length > 0) {
    throw new Error(
      `${enhancer.name} has dependencies, and there is no app to inject them. Use an instance of it, or register the provider in a Nest app.`,
    );
  }
  return checkEnhancer(kind, new (enhancer as Type)());
}

class FunctionTool {}

type Targets = readonly [MethodTarget, ...MethodTarget[]];

const decorated = new WeakMap<Operation, Targets>();

/**
 * What an operation's guards are asked about: its method, or else a placeholder. A handler holds one value for each
 * metadata key. So where several groups of decorators set the same key, as `Roles(…)` does, each group gets its own
 * placeholder, and the guards have to pass for all of them.
 */
export function targetsOf(operation: Operation & { target?: MethodTarget }): Targets {
  const { target, decorators: groups } = operation;
  if (target) return [target];
  if (!groups) return [placeholderFor(operation, FunctionTool)];
  let targets = decorated.get(operation);
  if (!targets) {
    const metadata = groups.map((group) => metadataOf(decoratedPlaceholder(operation, group)));
    const conflicting = metadata.filter((own) =>
      metadata.some((other) => other !== own && [...own.keys()].some((key) => other.has(key))),
    );
    const withOwnValues = (own: Map<unknown, unknown> = new Map()): MethodTarget => {
      const made = decoratedPlaceholder(operation, groups.flat());
      for (const [key, value] of own)
        for (const holder of [made.type, made.handler]) Reflect.defineMetadata(key, value, holder);
      return made;
    };
    targets = [withOwnValues(conflicting[0]), ...conflicting.slice(1).map(withOwnValues)];
    decorated.set(operation, targets);
  }
  return targets;
}

/** Its handler is named after the tool, since a throttler counts by that name. */
function placeholderFor({ definition, codeLocation }: Operation, type: MethodTarget['type']): MethodTarget {
  const handler = Object.defineProperty(() => undefined, 'name', { value: definition.name });
  return { type, handler, displayName: codeLocation, owner: {}, parameters: [], enhancers: byKind(() => []) };
}

function decoratedPlaceholder(operation: Operation, decorators: Decorators): MethodTarget {
  const plain = placeholderFor(operation, class RemoteTool {});
  const prototype = plain.type.prototype as { call: Method };
  prototype.call = plain.handler;
  decorateMethod(plain.type, 'call', decorators);
  const enhancers = byKind((kind) => listAt(NEST[kind], prototype.call));
  if (enhancers.interceptors.length + enhancers.pipes.length === 0)
    return { ...plain, handler: prototype.call, enhancers };
  throw new Error(
    `${operation.codeLocation}: interceptors and pipes do not apply to a remote tool. Use the middleware option.`,
  );
}

/** A handler's metadata, without the lists of enhancers, which add up and so cannot conflict. */
function metadataOf({ handler }: MethodTarget): Map<unknown, unknown> {
  const keys = (Reflect.getOwnMetadataKeys(handler) as unknown[]).filter(
    (key) => !ENHANCER_KEYS.includes(key),
  );
  return new Map(keys.map((key) => [key, Reflect.getOwnMetadata(key, handler)]));
}
