import { Injectable, type Type } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { z } from 'zod';
import { routeOf } from '../../nest/controller-route.js';
import { type Declaration, declarationsOf, handlerOf } from '../../nest/decorators.js';
import { NEST } from '../../nest/nest-metadata.js';
import type { ModuleRecord, ProviderRecord } from '../../nest/pipeline/method-target.js';
import { checkOptions, options, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import type { ToolOperation } from '../../tool/tool-binding.js';
import { withPrefix } from '../../tool/tool-name.js';
import { AppServer } from './app-server.js';
import { ArrivalGuard } from './route-call.js';
import { controllerOptionsOf, routeMarksOf, type RouteToolOptions } from './route-tool.decorator.js';
import { routeOperation } from './route.operation.js';

const controllerOptions = options({ prefix: z.string(), tags: texts }).partial();

/** Finds the routes that are marked with `@RouteTool`. */
@Injectable()
export class RouteExplorer {
  readonly server: AppServer;
  /** A controller that two modules list is one set of tools. */
  private readonly controllers = new Map<Type, ModuleRecord>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
    host: HttpAdapterHost,
  ) {
    this.server = new AppServer(host);
    for (const { metatype, host: module } of discovery.getControllers().filter(isMarked).reverse())
      this.controllers.set(metatype as Type, module as ModuleRecord);
    if (this.controllers.size === 0) return;
    // Now, since Nest adds the app's own global guards only when all providers have been made.
    config.addGlobalGuard(new ArrivalGuard());
    this.server.install();
  }

  /** The controllers that have tools. */
  get types(): Type[] {
    return [...this.controllers.keys()];
  }

  warnings(): string[] {
    const types = new Set(this.discovery.getControllers().map(({ metatype }) => metatype));
    const doubled = [...types]
      .flatMap(declarationsOf)
      .filter(isToolOnRoute)
      .map(({ holder, key }) => `${holder.constructor.name}.${key}`);
    return [
      doubled.length > 0 &&
        `@Tool is on a route: ${doubled.join(', ')}. It calls the method directly, so middleware and the platform's hooks do not run. Use @RouteTool to call the route itself.`,
      this.controllers.size > 0 &&
        !this.server.exists &&
        'This app has no HTTP server, so its @RouteTool tools cannot be called. For stdio, give bootstrapStdio a configure function. In a test, use createNestApplication().',
    ].filter((warning) => warning !== false);
  }

  /** Call it once Nest has made every provider, since `RouterModule` sets its paths as it is made. */
  operations(): ToolOperation[] {
    const stray = this.discovery
      .getProviders()
      .find((record) => isMarked(record) && !this.controllers.has(record.metatype as Type));
    if (stray) {
      throw new Error(
        `${stray.metatype?.name} has @RouteTool, but no module lists it in its controllers. List it there, or use @EnableTool and @Tool.`,
      );
    }
    return [...this.controllers].flatMap(([type, module]) => this.operationsOf(type, module));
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
        const route = routeOf(type, key, module, this.modules.applicationId);
        const tags = shared.tags && {
          tags: [...new Set([...shared.tags, ...((given as RouteToolOptions).tags ?? [])])],
        };
        const declared = { ...given, ...tags, name: toolName(type, key, given, shared) };
        return routeOperation(route, declared, this.config, this.server);
      }),
    );
  }
}

function isToolOnRoute(declaration: Declaration): boolean {
  return declaration.kind === 'tool' && Reflect.hasMetadata(NEST.method, handlerOf(declaration));
}

function isMarked({ metatype }: ProviderRecord): boolean {
  return (
    typeof metatype === 'function' &&
    (routeMarksOf(metatype).size > 0 || controllerOptionsOf(metatype as Type) !== undefined)
  );
}

/** A given name is the whole name, unless the controller has been given a prefix. */
function toolName(type: Type, key: string, { name }: RouteToolOptions, { prefix }: RouteToolOptions): string {
  // A bundler renames a decorated class to `OrdersController2` or `_OrdersController`.
  const stem = type.name.replace(/^_|Controller\d*$/g, '').replace(/^./, (first) => first.toLowerCase());
  return withPrefix(prefix ?? (name === undefined ? stem : ''), '_', name ?? key);
}
