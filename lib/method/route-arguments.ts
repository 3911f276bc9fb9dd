import type { ArgumentMetadata } from '@nestjs/common';
import type { Declaration } from './method.metadata.js';
import type { RouteArgument } from './nest-metadata.js';
import type { Role } from './parameter.types.js';

type Request = Record<string, Record<string, unknown> | undefined>;

const BODY = '3';

/** By Nest's `RouteParamtypes`: `@Req`, `@Headers`, `@Session`, `@HostParam` and `@Ip`. */
const FROM_REQUEST: Record<string, (request: Request, key?: string) => unknown> = {
  0: (request) => request,
  6: ({ headers }, key) => (key ? headers?.[key.toLowerCase()] : headers),
  7: ({ session }) => session,
  10: ({ hosts = {} }, key) => (key ? hosts[key] : hosts),
  11: ({ ip }) => ip,
};

/** The roles that Nest's own parameter decorators, and those made with `createParamDecorator`, give. */
export function routeRoles({ routeArguments }: Declaration): [number, Role][] {
  return Object.entries(routeArguments).map(([key, argument]) => [
    argument.index,
    roleOf(key.split(':')[0] ?? '', argument),
  ]);
}

function roleOf(type: string, { index, data, pipes = [], schema, factory }: RouteArgument): Role {
  if (factory) {
    const metadata = { type: 'custom', data, schema } as ArgumentMetadata;
    return { read: (_input, _call, context) => factory(data, context), metadata, pipes };
  }
  if (type === BODY)
    return typeof data === 'string' ? { name: data, schema, pipes } : { whole: true, schema, pipes };
  const read = FROM_REQUEST[type];
  if (read) {
    return {
      read: (_input, _call, context) => read(context.switchToHttp().getRequest(), data as string | undefined),
    };
  }
  throw new Error(
    `parameter ${index + 1} has a decorator that only a route can fill, such as @Res, @Param or @Query. Use @ToolParam for input, or read it from @Req().`,
  );
}
