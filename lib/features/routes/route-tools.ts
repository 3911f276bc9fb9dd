import type { Type } from '@nestjs/common';
import { routeOf } from '../../nest/controller-route.js';
import type { ModuleRecord, ProviderRecord } from '../../nest/pipeline/method-target.js';
import { asksForSecret } from '../../rest/withheld-secrets.js';
import { forEachSchema, typesOf } from '../../schema/json/walk.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import type { Feature } from '../../server/feature.js';
import { cached } from '../../support/collections.js';
import { messageOf, withErrorPrefix } from '../../support/errors.js';
import { quote } from '../../support/text.js';
import type { ToolOperation } from '../../tool/tool-binding.js';
import { createTool } from '../../tool/tool-callback.js';
import { listOf } from '../../tool/tool.options.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import type { FeatureApp } from '../feature-definition.js';
import { AppServer } from './app-server.js';
import { ADMISSION } from './route-call.js';
import { chooseRoutes, type ChosenRoute } from './route-choice.js';
import { RouteDescription } from './route-description.js';
import { routeOperation } from './route.operation.js';
import type { McpRoutesOptions } from './routes.options.js';

/** The tools of an app that has `@RouteTool` on some of its routes, or the `routes` option. */
export class RouteTools implements Feature {
  readonly firstInterceptor: Feature['firstInterceptor'];
  private readonly server: AppServer;
  /** A controller that two modules list is one set of tools. */
  private readonly modules = new Map<Type, ModuleRecord>();
  private readonly chosen: readonly ChosenRoute[];
  /** The names of the tools that each warning is about. */
  private readonly warnings = new Map<string, string[]>();

  constructor(
    private readonly app: FeatureApp,
    controllers: readonly ProviderRecord[],
    private readonly option?: McpRoutesOptions,
  ) {
    this.server = new AppServer(app.nest.adapterHost);
    for (const { metatype, host: module } of controllers.toReversed())
      this.modules.set(metatype as Type, module as ModuleRecord);
    this.chosen = chooseRoutes([...this.modules.keys()], option);
    const withTools = new Set(this.chosen.map(({ type }) => type));
    this.firstInterceptor = { controllers: [...withTools], interceptor: ADMISSION };
  }

  start(): void {
    const { log } = this.app.policy.runtime;
    this.server.start();
    for (const [warning, names] of this.warnings) log.warn(`${warning}: ${listOf(names)}.`);
    if (!this.server.exists)
      log.warn(
        'This app has no HTTP server, so its route tools cannot be called. For stdio, give bootstrapStdio a configure function. In a test, use createNestApplication().',
      );
  }

  /** They cannot be made earlier, since `RouterModule` sets its paths as it is created. */
  tools(): ToolCallback[] {
    return this.chosen
      .flatMap((route) =>
        withErrorPrefix(`${route.type.name}.${route.key}`, () => this.operationOrNone(route)),
      )
      .map((operation) => createTool(operation, this.app.policy));
  }

  /** A route that cannot be a tool stops the boot only if the app has asked for that very route. */
  private operationOrNone(chosen: ChosenRoute): ToolOperation | [] {
    try {
      return this.operationOf(chosen);
    } catch (error) {
      if (chosen.isNamed || Object.hasOwn(this.option?.tools ?? {}, chosen.name)) throw error;
      this.app.policy.runtime.log.warn(`The route ${chosen.name} is skipped: ${messageOf(error)}`);
      return [];
    }
  }

  private operationOf({ type, key, name, options, isNamed }: ChosenRoute): ToolOperation {
    const { config, modules } = this.app.nest;
    const { in: places, ...declared } = options;
    const route = routeOf(type, key, this.modules.get(type) as ModuleRecord, modules.applicationId);
    const description = new RouteDescription(route, config, places, declared.inputSchema !== undefined);
    const operation = routeOperation(route, description, declared, config, this.server);
    const secret = isNamed ? undefined : secretFieldOf(operation.input.json);
    if (secret) {
      throw new Error(
        `it takes ${quote(secret)}, which a user would have to tell the model. To offer it all the same, put ${quote(name)} in routes.include.`,
      );
    }
    for (const warning of description.warnings) cached(this.warnings, warning, () => []).push(declared.name);
    return operation;
  }
}

/** The name of a text field, at any depth, that is for a password or a token. */
function secretFieldOf(input: JsonSchema): string | undefined {
  let found: string | undefined;
  forEachSchema(
    input,
    (schema, { steps: [keyword, name = ''] }) => {
      if (keyword === 'properties' && asksForSecret(name) && (typesOf(schema, input)?.has('string') ?? true))
        found ??= name;
    },
    'standard',
  );
  return found;
}
