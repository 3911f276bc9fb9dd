import * as common from '@nestjs/common';
import { RequestMethod, type Type } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import type { SwaggerOptions } from '../schema/dto/metadata.js';
import { isObject } from '../support/json.js';
import type { Method } from './decorators.js';
import {
  decoratorKind,
  NEST,
  type RouteArgument,
  routeArgumentsOf,
  RoutePathFactory,
} from './nest-metadata.js';
import type { ModuleRecord } from './pipeline/method-target.js';

/** A method of a controller that is a route. */
export interface Route {
  readonly type: Type;
  readonly key: string;
  readonly handler: Method;
  readonly module: ModuleRecord;
  /** The HTTP method in upper case, or `ALL`. */
  readonly verb: string;
  /** The path that `RouterModule` gives its module. */
  readonly modulePath?: string;
}

/** Throws if the method is no route, or one whose response cannot be a result. */
export function routeOf(type: Type, key: string, module: ModuleRecord, applicationId: string): Route {
  const handler = (type.prototype as Record<string, Method>)[key] as Method;
  const verb = RequestMethod[Reflect.getMetadata(NEST.method, handler) as number];
  if (!verb) throw new Error('it is no route. Add @Get(), @Post() or the like, or use @Tool instead.');
  if (Reflect.getMetadata(NEST.sse, handler)) {
    throw new Error(
      'an @Sse route has no one result, so it cannot be a tool. Write a @Tool that reports progress instead.',
    );
  }
  const modulePath = (Reflect.getMetadata(NEST.modulePath + applicationId, module.metatype) ??
    Reflect.getMetadata(NEST.modulePath, module.metatype)) as string | undefined;
  return { type, key, handler, module, verb, modulePath };
}

/** A route's paths, as Nest's router builds them. Without `outer`, they lack the global prefix and the version. */
export function pathsOf(
  { type, handler, verb, modulePath }: Route,
  config: ApplicationConfig,
  outer?: Parameters<RoutePathFactory['create']>[0],
): string[] {
  const factory = new RoutePathFactory(config);
  const method = RequestMethod[verb as keyof typeof RequestMethod];
  const declaredOn = (target: object): string[] =>
    [Reflect.getMetadata(NEST.path, target) as string]
      .flat()
      .map((path) => path.replace(/^(?!\/|\{\/)/, '/'));
  return declaredOn(type).flatMap((ctrlPath) =>
    declaredOn(handler).flatMap((methodPath) =>
      factory.create({ ...outer, modulePath, ctrlPath, methodPath }, method),
    ),
  );
}

/** One of a route's versions, since all lead to the same handler. `undefined` if it is neutral or has none. */
export function versionOf({ type, handler }: Route, config: ApplicationConfig): string | undefined {
  const declared: unknown =
    Reflect.getMetadata(NEST.version, handler) ??
    Reflect.getMetadata(NEST.version, type) ??
    config.getVersioning()?.defaultVersion;
  return [declared].flat().findLast((one) => typeof one === 'string');
}

/** The `host` option of a route's controller: texts or regular expressions. */
export function hostsOf({ type }: Route): unknown[] {
  return [Reflect.getMetadata(NEST.host, type) || []].flat();
}

/** A parameter through which a handler takes input. `'request'` is `@Req()`, `@RawBody()` or a decorator of the app's own. */
export interface HandlerParameter extends RouteArgument {
  readonly place: 'path' | 'query' | 'header' | 'body' | 'file' | 'files' | 'request';
  /** Its TypeScript type, if the compiler has recorded that. */
  readonly type: unknown;
}

const PLACES: Record<string, HandlerParameter['place'] | undefined> = {
  [decoratorKind('@Body', common.Body())]: 'body',
  [decoratorKind('@Param', common.Param())]: 'path',
  [decoratorKind('@Query', common.Query())]: 'query',
  [decoratorKind('@Headers', common.Headers())]: 'header',
  [decoratorKind('@UploadedFile', common.UploadedFile())]: 'file',
  [decoratorKind('@UploadedFiles', common.UploadedFiles())]: 'files',
  [decoratorKind('@Req', common.Req())]: 'request',
  [decoratorKind('@RawBody', common.RawBody())]: 'request',
};

/** The parameters through which a route takes input, in the order of its handler's signature. */
export function handlerParametersOf({ type, key }: Route): HandlerParameter[] {
  const types = (Reflect.getMetadata(NEST.parameterTypes, type.prototype as object, key) ?? []) as unknown[];
  return routeArgumentsOf(type, key)
    .sort((a, b) => a.index - b.index)
    .flatMap((argument) => {
      const place = argument.factory ? 'request' : PLACES[argument.kind];
      return place ? { ...argument, place, type: types[argument.index] } : [];
    });
}

/** What a decorator of `@nestjs/swagger` has said of a route, such as `apiOperation`. It needs no import of that package. */
export function swaggerMetadata<Value>(name: string, target: object): Value | undefined {
  return Reflect.getMetadata(`swagger/${name}`, target) as Value | undefined;
}

/** What Nest's own pipes keep of their arguments. */
interface BuiltInPipe {
  readonly options?: { optional?: boolean; items?: unknown };
  readonly enumType?: object;
  readonly defaultValue?: unknown;
}

/** Each refuses a missing value, unless it is told that the value is optional. */
const PARSERS = new Map<unknown, (pipe: BuiltInPipe) => SwaggerOptions>([
  [common.ParseIntPipe, () => ({ type: 'integer' })],
  [common.ParseFloatPipe, () => ({ type: 'number' })],
  [common.ParseBoolPipe, () => ({ type: 'boolean' })],
  [common.ParseUUIDPipe, () => ({ type: 'string', format: 'uuid' })],
  [common.ParseDatePipe, () => ({ type: 'string', format: 'date-time' })],
  [common.ParseEnumPipe, ({ enumType }) => ({ enum: enumType })],
  [common.ParseArrayPipe, ({ options }) => ({ type: options?.items ?? Object, isArray: true })],
]);

/** What a parameter's pipes say of its value, in the form of Swagger's options. */
export function hintsOf(pipes: readonly unknown[]): SwaggerOptions {
  const hints: SwaggerOptions = {};
  for (const pipe of pipes) {
    const made: BuiltInPipe = isObject(pipe) ? pipe : {};
    const parser = PARSERS.get(pipeClassOf(pipe));
    if (parser) Object.assign(hints, parser(made), { required: hints.required ?? !made.options?.optional });
    if (pipe instanceof common.DefaultValuePipe)
      Object.assign(hints, { default: made.defaultValue, required: false });
  }
  return hints;
}

/** Whether one of the pipes is the app's own, and so may read its value in any way. */
export function hasOwnPipe(pipes: readonly unknown[]): boolean {
  const isNests = (type: unknown): boolean => Reflect.get(common, (type as { name: string }).name) === type;
  return pipes.some((pipe) => !isNests(pipeClassOf(pipe)) && !(pipe instanceof common.ValidationPipe));
}

function pipeClassOf(pipe: unknown): unknown {
  return typeof pipe === 'function' ? pipe : Object(pipe).constructor;
}
