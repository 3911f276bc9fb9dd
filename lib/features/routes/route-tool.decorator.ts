import type { Type } from '@nestjs/common';
import type { ToolSchema } from '../../schema/schema.types.js';
import type { ToolOptions } from '../../tool/tool.options.js';

/**
 * The options of `@RouteTool`: on a route those of `@Tool` and `in`, and on a controller only `prefix` and
 * `tags`.
 *
 * Without an `inputSchema`, the input is listed from the route:
 * - The body goes under the key `body` if it is not a plain object, or if it shares a field's name with the
 *   path or the query. The query goes under `query` if it shares a name with the path.
 * - A key that hosts refuse, such as `ids[]` or `$top`, is listed as `ids` or `top`. Both names work, and
 *   guards and tool middleware see the real one.
 * - The listed types are not enforced. If the route fails with a 5xx, the error names the fields that do not
 *   fit them.
 *
 * An argument that is not listed is never dropped:
 * - If the query or the body has described fields, the argument is refused with an error that names them,
 *   unless the schema allows other fields.
 * - If neither has, the argument goes to a whole `@Body()` or `@Query()`. For a route that reads `@Req()` or
 *   a decorator of your own, it goes to the body of a POST, PUT or PATCH, and otherwise to the query.
 * - A route that reads nothing but its path refuses it.
 *
 * The query string is written so that the route reads back what the model sent:
 * - A parameter with `style`, `explode` or `content` in its `@ApiQuery`, `@ApiParam` or `@ApiHeader` is
 *   written as OpenAPI says, and an item that holds the delimiter is refused. That does not apply where the
 *   handler takes the list or the object itself, as with `@Query('ids') ids: string[]`.
 * - A field with a `@Transform` is sent as a repeated key, a list with commas or JSON text, whichever that
 *   function turns back into the value. The function runs a few extra times to find that out.
 * - `false` is sent as empty text where the DTO or the schema would read `"false"` as true.
 * - A pipe of your own gets a list as a repeated key, and an object as JSON text.
 * - The default query parsers read no nested object and no array of one item. Where the listed input has one,
 *   it is rebuilt before your middleware and hooks run. Anywhere else, an object is sent as JSON text.
 * - An empty list that can be neither written nor rebuilt is left out of a GET request, and refused for a
 *   request that changes something.
 *
 * The body is sent in the type that `@ApiConsumes` declares:
 * - Among several types, multipart is chosen if there are files, and otherwise JSON. If the app has no parser
 *   for the type, the call fails before the handler runs.
 * - A form holds only text. A list repeats its key, a null is empty text, and an empty list is refused. An
 *   object is written in brackets, or in multipart as JSON text.
 */
export interface RouteToolOptions<
  Input extends ToolSchema | undefined = ToolSchema | undefined,
> extends ToolOptions<Input> {
  /**
   * On a controller: goes in front of its tools' names, also of a `name` in a route's decorator. Default: the
   * controller's name without `Controller`, so a build that minifies has to keep class names, as esbuild does
   * with `--keep-names`.
   */
  prefix?: string;
  /**
   * Where fields go that the route does not declare, as in `{ dry: 'query' }`. `'files'` takes a list of
   * files.
   *
   * The boot names any required header that is not an argument, since each caller then has to send it.
   */
  in?: Readonly<Record<string, 'query' | 'header' | 'body' | 'file' | 'files'>>;
}

// Strings, so that the ESM and the CommonJS build read each other's classes.
const CLASS_OPTIONS = 'nestjs-mcp-tools:route-class';
const MARKS = 'nestjs-mcp-tools:route-tools';

/**
 * Makes a controller's route a tool. A call enters the app's own HTTP server, so the route's middleware,
 * guards, pipes, interceptors and filters run as they do for a REST client. `RouteToolOptions` says how
 * arguments become a request.
 *
 * The request:
 * - The global prefix, the version and a fixed `host` are set for you. A parameter in the prefix or the host,
 *   such as a tenant, is taken from the caller's own request. With custom versioning, the caller's headers
 *   have to lead to the chosen route's version.
 * - It has the caller's headers, except those that belong to the MCP message itself. `getToolContext` works
 *   in the route's enhancers and parameter decorators.
 * - If the route changes a session of `express-session` or `@fastify/session`, the caller's request loads the
 *   session again, so that its older copy does not undo the change.
 *
 * The route's middleware and guards come before any other work:
 * - With tool middleware, `confirm` or `task`, an extra request asks them first. It needs the path's
 *   arguments, so tool middleware cannot supply those. If it is refused with 400, 412, 422 or 428 and the
 *   call has an `Idempotency-Key`, it is sent once more with a random key.
 * - Any other call enters its route once. A call whose arguments the tool itself refuses still goes as far as
 *   the guards.
 *
 * To stop an argument from leading to another route, the app gets one more global guard, an interceptor, and
 * on Fastify a hook. They let every other request pass. They cannot see a handler inside a router that
 * `app.use` has mounted, or on Fastify any handler of `app.use`, which is why a 2xx from ahead of the guards
 * is withheld.
 *
 * The response:
 * - A redirect from middleware is an error. Any status below 400 is `FORBIDDEN` if the route's guards did not
 *   pass the request.
 * - A file that is no image or audio is a resource with the file's type and name.
 * - A 5xx, or a body that ends short of its `Content-Length`, is a masked error. What the handler, a pipe or
 *   an interceptor threw is its `cause`, and is logged. A `ToolError` from one of them keeps its message.
 */
export function RouteTool<Input extends ToolSchema | undefined = undefined>(
  options: RouteToolOptions<Input> = {},
): MethodDecorator & ClassDecorator {
  return (holder: object, key?: string | symbol): void => {
    if (key === undefined) return Reflect.defineMetadata(CLASS_OPTIONS, options, holder);
    const type = typeof holder === 'function' ? holder : holder.constructor;
    if (holder === type || typeof key !== 'string')
      throw new Error(`${type.name}.${String(key)}: @RouteTool belongs on a route of a controller.`);
    Reflect.defineMetadata(MARKS, new Map(ownMarks(type)).set(key, options), type);
  };
}

/** The marked methods of a class, by name. One that a subclass overrides is marked only if it is marked again. */
export function routeMarksOf(type: unknown): Map<string, RouteToolOptions> {
  if (typeof type !== 'function' || !Reflect.hasMetadata(MARKS, type)) return new Map();
  const inherited = [...routeMarksOf(Object.getPrototypeOf(type))].filter(
    ([key]) => !Object.hasOwn(type.prototype as object, key),
  );
  return new Map([...inherited, ...(ownMarks(type) ?? [])]);
}

/** The options of a `@RouteTool` on the class itself, or on a base class. */
export function controllerOptionsOf(type: Type): RouteToolOptions | undefined {
  return Reflect.getMetadata(CLASS_OPTIONS, type) as RouteToolOptions | undefined;
}

function ownMarks(type: object): Map<string, RouteToolOptions> | undefined {
  return Reflect.getOwnMetadata(MARKS, type) as Map<string, RouteToolOptions> | undefined;
}
