import type { Type } from '@nestjs/common';
import { declarationsOf, handlerOf } from '../../nest/decorators.js';
import { isControllerRoute } from '../../nest/nest-metadata.js';
import type { ProviderRecord } from '../../nest/pipeline/method-target.js';
import type { FeatureApp, FeatureDefinition } from '../feature-definition.js';
import { addFastifyHook, ArrivalGuard } from './route-call.js';
import { controllerOptionsOf, routeMarksOf } from './route-tool.decorator.js';
import { type McpRoutesOptions, routesOption } from './routes.options.js';

/** Makes tools of routes. An app with neither `@RouteTool` nor `routes` gets only the checks for a misplaced decorator. */
export const feature: FeatureDefinition<{ routes?: McpRoutesOptions }> = {
  settings: { routes: routesOption },
  prepare(nest) {
    if (nest.discovery.getControllers().some(isMarked)) watchRequests(nest);
  },
  async create(app, { routes: option }) {
    const all = app.nest.discovery.getControllers();
    const marked = all.filter(isMarked);
    if (option && marked.length === 0) watchRequests(app.nest);
    const routes =
      option || marked.length > 0
        ? new (await import('./route-tools.js')).RouteTools(app, option ? all : marked, option)
        : undefined;
    return {
      firstInterceptor: routes?.firstInterceptor,
      tools() {
        refuseMarkedProviders(app, marked);
        return routes?.tools() ?? [];
      },
      start() {
        warnOfToolsOnRoutes(app);
        routes?.start();
      },
    };
  },
};

function watchRequests({ config, adapterHost }: FeatureApp['nest']): void {
  config.addGlobalGuard(new ArrivalGuard());
  addFastifyHook(adapterHost);
}

function isMarked({ metatype }: ProviderRecord): boolean {
  return (
    typeof metatype === 'function' &&
    (routeMarksOf(metatype).size > 0 || controllerOptionsOf(metatype as Type) !== undefined)
  );
}

function refuseMarkedProviders({ nest }: FeatureApp, controllers: readonly ProviderRecord[]): void {
  const stray = nest.discovery
    .getProviders()
    .find((record) => isMarked(record) && !controllers.some(({ metatype }) => metatype === record.metatype));
  if (stray)
    throw new Error(
      `${stray.metatype?.name} has @RouteTool, but no module lists it in its controllers. List it there, or use @EnableTool and @Tool.`,
    );
}

function warnOfToolsOnRoutes({ nest, policy }: FeatureApp): void {
  const types = new Set(nest.discovery.getControllers().map(({ metatype }) => metatype));
  const methods = [...types]
    .flatMap(declarationsOf)
    .filter((declaration) => declaration.kind === 'tool' && isControllerRoute(handlerOf(declaration)))
    .map(({ holder, key }) => `${holder.constructor.name}.${key}`);
  if (methods.length > 0)
    policy.runtime.log.warn(
      `@Tool is on a route: ${methods.join(', ')}. It calls the method directly, so middleware and the platform's hooks do not run. Use @RouteTool to call the route itself.`,
    );
}
