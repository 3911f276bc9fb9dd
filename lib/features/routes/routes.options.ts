import type { Type } from '@nestjs/common';
import { z } from 'zod';
import { isReservedHeader } from '../../rest/http-operation.js';
import { aFunction, onUse, options } from '../../support/check-options.js';
import { isGlob } from '../../tool/tool-filter.js';
import { toolOptions } from '../../tool/tool.options.js';
import type { RouteToolOptions } from './route-tool.decorator.js';

/**
 * Chooses and describes routes as tools, with no edit to a controller. Names are those of the tools, such as
 * `orders_find`, before an entry of `tools` renames them.
 */
export interface McpRoutesOptions {
  /** Controllers, names or globs. A route that takes a password or a token is chosen only by its exact name. */
  include?: readonly (Type | string)[];
  /** Leaves these out, whatever `include` or `@RouteTool` says. */
  exclude?: readonly (Type | string)[];
  /**
   * The options of `@RouteTool`, by names or globs. They also apply to routes that have the decorator.
   *
   * Where several entries match one route, their `scopes`, `tags` and confirmations add up, and
   * `expose: false` wins. For any other option, the exact name comes first, then the decorator, and then the
   * globs in their order.
   */
  tools?: Readonly<Record<string, Omit<RouteToolOptions, 'prefix'>>>;
}

export const placesOption = onUse(() =>
  z
    .record(z.string().regex(/^[^\s"]+$/), z.enum(['query', 'header', 'body', 'file', 'files']))
    .superRefine((places, context) => {
      for (const [name, place] of Object.entries(places)) {
        if (place !== 'header' || (!isReservedHeader(name) && /^[\w.-]+$/.test(name))) continue;
        context.addIssue({ code: 'custom', path: [name], message: 'no argument can set this header' });
      }
    }),
);

export const routesOption = onUse(() => {
  const choice = z.array(
    z.union([aFunction, z.string().min(1)], "expected a controller, a tool's name or a glob"),
  );
  const rule = options({ ...toolOptions.shape, in: placesOption }).partial();
  const tools = z.record(z.string().min(1), rule).superRefine((rules, context) => {
    const message = "a glob may match several routes. Give the name under one route's own";
    for (const [key, { name }] of Object.entries(rules))
      if (name !== undefined && isGlob(key))
        context.addIssue({ code: 'custom', path: [key, 'name'], message });
  });
  return options({ include: choice, exclude: choice, tools }).partial();
});
