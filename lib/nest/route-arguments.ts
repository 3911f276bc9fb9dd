import {
  type ArgumentMetadata,
  Body,
  createParamDecorator,
  Headers,
  HostParam,
  Ip,
  Req,
  Session,
} from '@nestjs/common';
import { assertInternal } from '../support/internals.js';
import type { Declaration } from './method.metadata.js';
import { NEST, type RouteArgument } from './nest-metadata.js';
import type { Role } from './parameter.types.js';

type Request = Record<string, Record<string, unknown> | undefined>;

const BODY = decoratorType('@Body', Body('name'), ({ data }) => data === 'name');
decoratorType('createParamDecorator', createParamDecorator(() => true)(), ({ factory }) =>
  factory?.(undefined, undefined),
);

const FROM_REQUEST: Record<string, (request: Request, key?: string) => unknown> = {
  [decoratorType('@Req', Req())]: (request) => request,
  [decoratorType('@Headers', Headers())]: ({ headers }, key) =>
    key ? headers?.[key.toLowerCase()] : headers,
  [decoratorType('@Session', Session())]: ({ session }) => session,
  [decoratorType('@HostParam', HostParam())]: ({ hosts = {} }, key) => (key ? hosts[key] : hosts),
  [decoratorType('@Ip', Ip())]: ({ ip }) => ip,
};

/** The roles that Nest's own parameter decorators, and those made with `createParamDecorator`, give. */
export function routeRoles({ routeArguments }: Declaration): [number, Role][] {
  return Object.entries(routeArguments).map(([key, argument]) => [
    argument.index,
    roleOf(key.split(':')[0] ?? '', argument),
  ]);
}

/** The type under which Nest stores a decorator. Its numbers are private, so the decorator is tried out. */
export function decoratorType(
  name: string,
  decorator: ParameterDecorator,
  isIntact: (argument: RouteArgument) => unknown = () => true,
): string {
  class Probe {}
  decorator(Probe.prototype, 'method', 1);
  const stored = Reflect.getMetadata(NEST.routeArguments, Probe, 'method') as
    Declaration['routeArguments'] | undefined;
  const [key = '', argument] = Object.entries(stored ?? {})[0] ?? [];
  const [type, index] = key.split(':');
  assertInternal(
    type && index === '1' && argument?.index === 1 && isIntact(argument),
    '@nestjs/common',
    `the metadata of ${name}`,
  );
  return type;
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
