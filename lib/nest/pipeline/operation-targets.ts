import type { Decorators, Operation } from '../../call/operation.js';
import { decorateMethod } from '../../support/decorate-method.js';
import type { Method } from '../method.metadata.js';
import { listAt, NEST } from '../nest-metadata.js';
import { byKind, ENHANCER_KINDS, type MethodTarget } from './method-target.js';

class FunctionTool {}

type Targets = readonly [MethodTarget, ...MethodTarget[]];

const decorated = new WeakMap<Operation, Targets>();

/**
 * What an operation's guards are asked about: its method, or else a stand-in. A handler holds one value for a key, so
 * where several groups of decorators set the same one, as `Roles(…)` does, each gets a stand-in, and all have to pass.
 */
export function targetsOf(operation: Operation & { target?: MethodTarget }): Targets {
  const { target, decorators: groups } = operation;
  if (target) return [target];
  if (!groups) return [standIn(operation, FunctionTool)];
  let targets = decorated.get(operation);
  if (!targets) {
    const metadata = groups.map((group) => metadataOf(decoratedStandIn(operation, group)));
    const rivals = metadata.filter((own) =>
      metadata.some((other) => other !== own && [...own.keys()].some((key) => other.has(key))),
    );
    const withOwnValues = (own: Map<unknown, unknown> = new Map()): MethodTarget => {
      const made = decoratedStandIn(operation, groups.flat());
      for (const [key, value] of own)
        for (const holder of [made.type, made.handler]) Reflect.defineMetadata(key, value, holder);
      return made;
    };
    targets = [withOwnValues(rivals[0]), ...rivals.slice(1).map(withOwnValues)];
    decorated.set(operation, targets);
  }
  return targets;
}

/** Its handler is named after the tool, since a throttler counts by that name. */
function standIn({ definition, codeLocation }: Operation, type: MethodTarget['type']): MethodTarget {
  const handler = Object.defineProperty(() => undefined, 'name', { value: definition.name });
  return { type, handler, displayName: codeLocation, owner: {}, parameters: [], enhancers: byKind(() => []) };
}

function decoratedStandIn(operation: Operation, decorators: Decorators): MethodTarget {
  const plain = standIn(operation, class RemoteTool {});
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

/** Enhancers are left out, since those add up by themselves. */
function metadataOf({ handler }: MethodTarget): Map<unknown, unknown> {
  const keys = (Reflect.getOwnMetadataKeys(handler) as unknown[]).filter(
    (key) => !ENHANCER_KINDS.some((kind) => NEST[kind] === key),
  );
  return new Map(keys.map((key) => [key, Reflect.getOwnMetadata(key, handler)]));
}
