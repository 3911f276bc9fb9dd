import * as common from '@nestjs/common';
import { RequestMethod, type Type } from '@nestjs/common';
import type { SwaggerOptions } from '../schema/listed-type.js';
import { isObject } from '../support/json.js';
import type { Method } from './decorators.js';
import { NEST } from './nest-metadata.js';
import type { ModuleRecord } from './pipeline/method-target.js';

/** One method of a controller, and where Nest's decorators have put it. */
export interface Route {
  readonly type: Type;
  readonly key: string;
  readonly handler: Method;
  readonly module: ModuleRecord;
  /** `ALL` too. */
  readonly verb: string;
  readonly modulePath?: string;
  readonly controllerPaths: readonly string[];
  readonly methodPaths: readonly string[];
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
  const pathsOf = (target: object): string[] => [Reflect.getMetadata(NEST.path, target) as string].flat();
  const modulePath = (Reflect.getMetadata(NEST.modulePath + applicationId, module.metatype) ??
    Reflect.getMetadata(NEST.modulePath, module.metatype)) as string | undefined;
  return {
    type,
    key,
    handler,
    module,
    verb,
    modulePath,
    controllerPaths: pathsOf(type),
    methodPaths: pathsOf(handler),
  };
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
    const parser = PARSERS.get(classOf(pipe));
    if (parser) Object.assign(hints, parser(made), { required: hints.required ?? !made.options?.optional });
    if (pipe instanceof common.DefaultValuePipe)
      Object.assign(hints, { default: made.defaultValue, required: false });
  }
  return hints;
}

/** Whether one of the pipes is the app's own, and so may read its value in any way. */
export function hasOwnPipe(pipes: readonly unknown[]): boolean {
  const isNests = (type: unknown): boolean => Reflect.get(common, (type as { name: string }).name) === type;
  return pipes.some((pipe) => !isNests(classOf(pipe)) && !(pipe instanceof common.ValidationPipe));
}

function classOf(pipe: unknown): unknown {
  return typeof pipe === 'function' ? pipe : Object(pipe).constructor;
}
