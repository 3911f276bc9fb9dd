import { RequestMethod, type Type } from '@nestjs/common';
import type { Method } from '../../nest/method.metadata.js';
import { NEST } from '../../nest/nest-metadata.js';
import type { ModuleRecord } from '../../nest/pipeline/method-target.js';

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
