import type { Type } from '@nestjs/common';
import { z } from 'zod';
import type { Operation } from '../call/operation.js';
import { checkOptions, options, texts } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import type { ToolOperation } from '../tool/tool-binding.js';
import { withPrefix } from '../tool/tool-name.js';
import { localTool, type ToolOptions } from '../tool/tool.options.js';
import {
  classOptionsOf,
  type Declaration,
  declarationsOf,
  type EnableToolOptions,
  handlerOf,
  isMarkedItself,
  type Method,
} from './decorators.js';
import { NEST } from './nest-metadata.js';
import { planParameters } from './parameters.js';
import { declaredEnhancers, type MethodTarget, type Owner, withoutApp } from './pipeline/method-target.js';
import { enhancerSteps, methodInvoker } from './pipeline/pipeline.js';

const classOptions = options({
  prefix: z.string(),
  tags: texts,
  scope: z.number(),
  durable: z.boolean(),
}).partial();

/** Everything that a class declares, ready to be called on its owner. */
export function operationsOf(type: Type, owner: Owner): { tools: ToolOperation[]; others: Operation[] } {
  const shared = classOptionsOf(type) ?? {};
  withErrorPrefix(`@EnableTool on ${type.name}`, () => checkOptions(classOptions, shared));
  checkClassDecorators(type, shared);
  const declarations = declarationsOf(type);
  if (declarations.length === 0) {
    throw new Error(
      `${type.name} declares no tool. Put @Tool() on one of its methods, or remove @EnableTool().`,
    );
  }
  const operations = declarations.map((declaration) => declaredOperation(type, owner, declaration, shared));
  return {
    tools: operations.filter((operation): operation is ToolOperation => operation.kind === 'tool'),
    others: operations.filter((operation) => operation.kind !== 'tool'),
  };
}

/** What another decorator of the class asks for, or undoes, must not be lost in silence. */
function checkClassDecorators(type: Type, { scope }: EnableToolOptions): void {
  if (Reflect.getMetadata(NEST.host, type) !== undefined)
    throw new Error(
      `${type.name}: its @Controller has a host, which tools would ignore. Move them to another class.`,
    );
  const applied = (Reflect.getMetadata(NEST.scope, type) as EnableToolOptions | undefined)?.scope;
  if (scope !== undefined && scope !== applied && isMarkedItself(type))
    throw new Error(
      `${type.name}: a decorator above @EnableTool has reset its scope. Put @EnableTool first.`,
    );
}

function declaredOperation(
  type: Type,
  owner: Owner,
  declaration: Declaration,
  shared: EnableToolOptions,
): Operation {
  const { kind, builder, key, isStatic } = declaration;
  const codeLocation = `${type.name}.${key}`;
  return withErrorPrefix(codeLocation, () => {
    if (typeof declaration.options !== 'object')
      throw new Error("the decorator takes an object, as in @Tool({ description: '…' }).");
    const declared = { ...declaration.options } as ToolOptions;
    declared.name = withPrefix(kind === 'tool' ? shared.prefix : undefined, '_', declared.name ?? key);
    if (shared.tags && !builder?.isUntagged) {
      declared.tags = [...new Set([...shared.tags, ...(declared.tags ?? [])])];
    }

    const { input, parameters } = planParameters(declaration, builder?.inputSchema ?? declared.inputSchema);
    const handler = handlerOf(declaration);
    checkOverride(type, declaration, handler);
    if (kind === 'tool' && declared.outputSchema === undefined) checkNoResolver(handler);
    const target: MethodTarget = {
      type,
      key,
      handler,
      parameters,
      owner: isStatic ? { instance: type, module: owner.module } : owner,
      enhancers: declaredEnhancers(type, handler),
    };
    const parts = {
      codeLocation,
      input,
      target,
      invoke: methodInvoker(target),
      ownEnhancers: enhancerSteps(target, withoutApp(target)),
    };
    return (builder?.build ?? localTool)(declared as never, parts);
  });
}

/** A plain override runs under the guards of what it overrides. */
function checkOverride(type: Type, { key, isStatic }: Declaration, declared: Method): void {
  const actual = ((isStatic ? type : type.prototype) as Record<string, Method>)[key] as Method;
  if (actual !== declared && Reflect.getOwnMetadataKeys(actual).length > 0) {
    throw new Error(
      'it overrides a tool and has decorators of its own, which would be skipped. Repeat @Tool() on it.',
    );
  }
}

/** GraphQL sends only the fields of its type, so a resolver may return a whole entity and count on that. */
function checkNoResolver(handler: Method): void {
  if (!Reflect.hasMetadata('graphql:resolver_type', handler)) return;
  throw new Error(
    'it is a GraphQL resolver, and as a tool it would also send the fields that its GraphQL type leaves out. List those that clients may have, as in @Tool({ outputSchema: z.object({ id: z.string() }) }).',
  );
}
