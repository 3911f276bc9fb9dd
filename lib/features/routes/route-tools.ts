import type { Type } from '@nestjs/common';
import { z } from 'zod';
import { routeOf } from '../../nest/controller-route.js';
import type { ModuleRecord, ProviderRecord } from '../../nest/pipeline/method-target.js';
import type { Feature } from '../../server/feature.js';
import { checkOptions, options, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import type { ToolOperation } from '../../tool/tool-binding.js';
import { createTool } from '../../tool/tool-callback.js';
import { withPrefix } from '../../tool/tool-name.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import type { FeatureApp } from '../feature-definition.js';
import { AppServer } from './app-server.js';
import { ADMISSION } from './route-call.js';
import { controllerOptionsOf, routeMarksOf, type RouteToolOptions } from './route-tool.decorator.js';
import { routeOperation } from './route.operation.js';

const controllerOptions = options({ prefix: z.string(), tags: texts }).partial();

/** The tools of an app that has `@RouteTool` on some of its routes. */
export class RouteTools implements Feature {
  readonly firstInterceptor: Feature['firstInterceptor'];
  private readonly server: AppServer;
  /** A controller that two modules list is one set of tools. */
  private readonly controllers = new Map<Type, ModuleRecord>();

  constructor(
    private readonly app: FeatureApp,
    marked: readonly ProviderRecord[],
  ) {
    this.server = new AppServer(app.nest.adapterHost);
    for (const { metatype, host: module } of marked.toReversed())
      this.controllers.set(metatype as Type, module as ModuleRecord);
    this.firstInterceptor = { controllers: [...this.controllers.keys()], interceptor: ADMISSION };
  }

  start(): void {
    const { log } = this.app.policy.runtime;
    this.server.start();

    if (!this.server.exists)
      log.warn(
        'This app has no HTTP server, so its @RouteTool tools cannot be called. For stdio, give bootstrapStdio a configure function. In a test, use createNestApplication().',
      );
  }

  /** They cannot be made earlier, since `RouterModule` sets its paths as it is created. */
  tools(): ToolCallback[] {
    return [...this.controllers]
      .flatMap(([type, module]) => this.operationsOf(type, module))
      .map((operation) => createTool(operation, this.app.policy));
  }

  private operationsOf(type: Type, module: ModuleRecord): ToolOperation[] {
    const shared = controllerOptionsOf(type) ?? {};
    withErrorPrefix(`@RouteTool on ${type.name}`, () => checkOptions(controllerOptions, shared));
    const marks = [...routeMarksOf(type)];
    if (marks.length === 0) {
      throw new Error(
        `${type.name} has @RouteTool only on the class, where it gives a prefix and tags. Put @RouteTool() on each route that is to be a tool.`,
      );
    }
    return marks.map(([key, given]) =>
      withErrorPrefix(`${type.name}.${key}`, () => {
        if (!isObject(given))
          throw new Error("the decorator takes an object, as in @RouteTool({ description: '…' }).");
        const route = routeOf(type, key, module, this.app.nest.modules.applicationId);
        const tags = shared.tags && {
          tags: [...new Set([...shared.tags, ...((given as RouteToolOptions).tags ?? [])])],
        };
        const declared = { ...given, ...tags, name: toolName(type, key, given, shared) };
        return routeOperation(route, declared, this.app.nest.config, this.server);
      }),
    );
  }
}

/** A given name is the whole name, unless the controller has been given a prefix. */
function toolName(type: Type, key: string, { name }: RouteToolOptions, { prefix }: RouteToolOptions): string {
  // A bundler renames a decorated class to `OrdersController2` or `_OrdersController`.
  const stem = type.name.replace(/^_|Controller\d*$/g, '').replace(/^./, (first) => first.toLowerCase());
  return withPrefix(prefix ?? (name === undefined ? stem : ''), '_', name ?? key);
}
