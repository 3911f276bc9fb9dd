import type { Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';
import { z } from 'zod';
import { isControllerRoute } from '../../nest/nest-metadata.js';
import { OWN_ROUTE } from '../../nest/own-route.js';
import { checkOptions, options, texts } from '../../support/check-options.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, withoutUndefined } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { selection } from '../../tool/tool-filter.js';
import { withPrefix } from '../../tool/tool-name.js';
import { anyConfirmation } from '../../tool/tool.options.js';
import { controllerOptionsOf, routeMarksOf, type RouteToolOptions } from './route-tool.decorator.js';
import { type McpRoutesOptions, placesOption } from './routes.options.js';

/** A method of a controller that is to be a tool. */
export interface ChosenRoute {
  readonly type: Type;
  readonly key: string;
  /** Its name in the `routes` option, which a rule there may replace in `options`. */
  readonly name: string;
  readonly options: RouteToolOptions & { name: string };
  /** Whether `@RouteTool` or its exact name has chosen it, and not just its controller or a glob. */
  readonly isNamed: boolean;
}

/** A route, with the options of its `@RouteTool` if it has one. */
type Candidate = Pick<ChosenRoute, 'type' | 'key' | 'name'> & { readonly mark?: RouteToolOptions };
type Test = (route: Candidate) => boolean;

const controllerOptions = options({ prefix: z.string(), tags: texts }).partial();
const markOptions = z.object({ in: placesOption.optional() });
const MAX_SUGGESTED = 20;

/** The routes that `@RouteTool` and the `routes` option choose. Throws for a name or a pattern that matches nothing. */
export function chooseRoutes(controllers: readonly Type[], given?: McpRoutesOptions): ChosenRoute[] {
  const { include = [], exclude = [], tools = {} } = given ?? {};
  const all = controllers.flatMap((type) => candidatesOf(type, given !== undefined));
  const isIncluded = include.map((choice) => testFor(choice, all, 'include'));
  const isExcluded = exclude.map((choice) => testFor(choice, all, 'exclude'));
  const chosen = all.filter((route) => route.mark ?? isIncluded.some((test) => test(route)));
  const rules = Object.entries(tools).map(([key, rule]) => ({
    key,
    rule,
    test: testFor(key, chosen, 'tools'),
  }));
  return chosen
    .filter((route) => !isExcluded.some((test) => test(route)))
    .map((route) => {
      const { type, key, name, mark } = route;
      const matching = rules.filter(({ test }) => test(route));
      const own = matching.find((rule) => rule.key === name)?.rule;
      const ofGlobs = matching.flatMap(({ rule }) => (rule === own ? [] : rule));
      const { tags } = controllerOptionsOf(type) ?? {};
      const merged = mergeOptions([own, mark, ...ofGlobs, { tags }].filter((layer) => layer !== undefined));
      const isNamed = mark !== undefined || include.includes(name);
      return { type, key, name, isNamed, options: { ...merged, name: own?.name ?? name } };
    });
}

/** With `hasOption`, every route of the app's own is one. Otherwise only those with `@RouteTool` are. */
function candidatesOf(type: Type, hasOption: boolean): Candidate[] {
  const shared = controllerOptionsOf(type) ?? {};
  withErrorPrefix(`@RouteTool on ${type.name}`, () => checkOptions(controllerOptions, shared));
  const marks = routeMarksOf(type);
  if (marks.size === 0 && !hasOption) {
    throw new Error(
      `${type.name} has @RouteTool only on the class, where it gives a prefix and tags. Put @RouteTool() on each route that is to be a tool.`,
    );
  }
  for (const [key, mark] of marks) withErrorPrefix(`${type.name}.${key}`, () => checkMark(mark));
  const methods = type.prototype as Record<string, object>;
  const routes = (hasOption ? new MetadataScanner().getAllMethodNames(methods) : []).filter(
    (key) =>
      isControllerRoute(methods[key] as object) && !Reflect.hasMetadata(OWN_ROUTE, methods[key] as object),
  );
  return [...new Set([...marks.keys(), ...routes])].map((key) => {
    const mark = marks.get(key);
    return { type, key, mark, name: toolName(type, key, mark?.name, shared.prefix) };
  });
}

function checkMark(mark: unknown): void {
  if (!isObject(mark))
    throw new Error("the decorator takes an object, as in @RouteTool({ description: '…' }).");
  if (mark.in !== undefined) checkOptions(markOptions, mark);
}

/** A given name is the whole name, unless the controller has been given a prefix. */
function toolName(type: Type, key: string, name?: string, prefix?: string): string {
  // A bundler renames a decorated class to `OrdersController2` or `_OrdersController`.
  const stem = type.name.replace(/^_|Controller\d*$/g, '').replace(/^./, (first) => first.toLowerCase());
  return withPrefix(prefix ?? (name === undefined ? stem : ''), '_', name ?? key);
}

/** A misspelt pattern would restrict nothing, or leave out nothing, so it stops the boot. */
function testFor(choice: Type | string, routes: readonly Candidate[], option: keyof McpRoutesOptions): Test {
  const matches = typeof choice === 'string' ? selection({ include: [choice] }) : undefined;
  const test: Test = ({ type, name }) => matches?.(name) ?? type === choice;
  if (routes.some(test)) return test;
  if (typeof choice !== 'string')
    throw new Error(
      `routes.${option} has ${choice.name}, which is no controller with routes in any module of this app.`,
    );
  const names = routes.map(({ name }) => name);
  const alike = names.filter((name) => name.toLowerCase().startsWith(choice.toLowerCase().slice(0, 3)));
  const shown = (alike.length > 0 ? alike : names).slice(0, MAX_SUGGESTED).join(', ') || 'none';
  const among = option === 'tools' ? 'route that routes.include or @RouteTool has chosen' : 'route';
  throw new Error(
    `routes.${option} has ${quote(choice)}, which matches no ${among}. Their names include: ${shown}.`,
  );
}

/** Restrictions add up. For the rest, the first layer that has an option wins. */
function mergeOptions(layers: readonly RouteToolOptions[]): RouteToolOptions {
  const merged: Record<string, unknown> = Object.assign({}, ...layers.toReversed().map(withoutUndefined));
  const valuesOf = <Key extends keyof RouteToolOptions>(key: Key): NonNullable<RouteToolOptions[Key]>[] =>
    layers.toReversed().flatMap((layer) => (layer[key] === undefined ? [] : [layer[key]]));
  for (const key of ['scopes', 'tags'] as const)
    if (valuesOf(key).length > 1) merged[key] = [...new Set(valuesOf(key).flat())];
  for (const key of ['annotations', 'in', '_meta'] as const)
    if (valuesOf(key).length > 1) merged[key] = Object.assign({}, ...valuesOf(key));
  if (valuesOf('confirm').length > 1) merged.confirm = anyConfirmation(valuesOf('confirm').toReversed());
  if (valuesOf('expose').includes(false)) merged.expose = false;
  return merged;
}
