import {
  type ArgumentMetadata,
  Body,
  createParamDecorator,
  type ExecutionContext,
  Headers,
  HostParam,
  Ip,
  Req,
  Session,
  type Type,
} from '@nestjs/common';
import jsTokens from 'js-tokens';
import { z } from 'zod';
import { contextOf } from '../call/call-context.js';
import type { Call } from '../call/call.js';
import { isDto } from '../schema/dto.schema.js';
import { type Field, fieldsSchema } from '../schema/fields.js';
import { branchesOf } from '../schema/json-schema-tree.js';
import { inputSchemaOf, valueSchemaOf } from '../schema/schema.js';
import type { Schema } from '../schema/schema.types.js';
import { zodSchemaIn } from '../schema/zod.schema.js';
import { withErrorPrefix } from '../support/errors.js';
import { assertInternal } from '../support/internals.js';
import type { JsonObject } from '../support/json.js';
import { type Declaration, type Method, parameterMarksOf } from './decorators.js';
import { NEST, type RouteArgument } from './nest-metadata.js';

const PRIMITIVES = new Map<unknown, Schema>(
  (
    [
      [String, z.string()],
      [Number, z.number()],
      [Boolean, z.boolean()],
      [Date, z.date()],
      [BigInt, z.bigint()],
    ] as const
  ).map(([type, schema]) => [type, valueSchemaOf(schema)]),
);

const CONTEXT: Parameter = { read: (_input, call) => contextOf(call) };

/** What is known of one parameter before any schema is chosen. */
interface Signature extends Partial<WrittenParameter> {
  readonly index: number;
  readonly type?: Type;
  role?: Role;
}

/** Works out a method's input schema, and what each of its parameters gets. */
export function planParameters(
  declaration: Declaration,
  inputSchema: unknown,
): { input: Schema; parameters: Parameter[] } {
  const signatures = signaturesOf(declaration);
  const whole = claimWholeInput(signatures, inputSchema);
  const fields: Field[] = [];
  const parameters = signatures.map((signature) => parameterOf(signature, whole, fields));
  return { input: whole ?? fieldsSchema(fields), parameters };
}

function signaturesOf(declaration: Declaration): Signature[] {
  const { holder, key, original } = declaration;
  const types = (Reflect.getOwnMetadata(NEST.parameterTypes, holder, key) ?? []) as (Type | undefined)[];
  const written = writtenParameters(original);
  const roles = new Map<number, Role>([...routeRoles(declaration), ...parameterMarksOf(declaration)]);
  const length = Math.max(types.length || written.length, ...[...roles.keys()].map((index) => index + 1));
  return Array.from({ length }, (_, index) => ({
    ...written[index],
    index,
    type: types[index],
    role: roles.get(index),
  }));
}

/**
 * The schema of the whole input, if there is one. `@Body()` takes that input, or else the first parameter
 * without a role. The next one without a role gets the context.
 */
function claimWholeInput(signatures: Signature[], inputSchema: unknown): Schema | undefined {
  const body = signatures.find(({ role }) => role && 'whole' in role);
  const free = signatures.filter(({ role }) => !role);
  const taker = body ?? free.shift();
  const dto = (body || taker?.index === 0) && isDto(taker?.type) ? taker.type : undefined;
  const source = inputSchema ?? (body?.role as { schema?: unknown } | undefined)?.schema ?? dto;
  if (source === undefined) return undefined;

  if (taker) taker.role ??= { whole: true, pipes: [] };
  if (free[0] && !PRIMITIVES.has(free[0].type)) free[0].role = { context: true };
  return withErrorPrefix('inputSchema', () => inputSchemaOf(source === zodSchemaIn(dto) ? dto : source));
}

/** Without a `whole` schema, a named parameter adds its own to `fields`. */
function parameterOf(signature: Signature, whole: Schema | undefined, fields: Field[]): Parameter {
  const { index, name, hasDefault, type: metatype } = signature;
  const role =
    signature.role ?? (!whole && name && PRIMITIVES.has(metatype) ? { name, pipes: [] } : undefined);
  if (!role || ('whole' in role && !whole)) throw noSchema(index, name, whole !== undefined);
  if ('context' in role) return CONTEXT;
  if ('read' in role) return { ...role, metadata: role.metadata && { ...role.metadata, metatype } };
  if ('whole' in role) {
    return {
      read: (input) => input,
      readPlain: whole?.plain,
      metadata: { type: 'body', metatype },
      pipes: role.pipes,
    };
  }

  if (whole && role.schema)
    throw new Error(`parameter ${index + 1} has a schema, and so has the tool. Keep one of them.`);
  if (whole && !branchesOf(whole.json, whole.json).some(({ properties }) => role.name in Object(properties)))
    throw new Error(
      `parameter ${index + 1} reads "${role.name}", which the tool's schema does not have. Add it there.`,
    );
  if (fields.some((field) => field.name === role.name))
    throw new Error(`two parameters are named "${role.name}". Rename one.`);
  const schema = whole ? undefined : fieldSchema(role, metatype);
  if (schema) fields.push({ name: role.name, schema, optional: hasDefault });
  else if (!whole) throw noSchema(index, role.name, false);
  return {
    read: (input) => (input as JsonObject)[role.name],
    readPlain:
      schema?.plain &&
      ((args, parsed) =>
        parsed === undefined ? undefined : schema.plain?.((args as JsonObject)[role.name], parsed)),
    metadata: { type: 'body', metatype, data: role.name },
    pipes: role.pipes,
  };
}

function fieldSchema(
  { name, schema }: { name: string; schema?: unknown },
  type: unknown,
): Schema | undefined {
  const source = schema ?? (!PRIMITIVES.has(type) && isDto(type) ? type : undefined);
  return source === undefined
    ? PRIMITIVES.get(type)
    : withErrorPrefix(`parameter "${name}"`, () => valueSchemaOf(source));
}

function noSchema(index: number, name: string | undefined, hasInputSchema: boolean): Error {
  if (hasInputSchema) {
    return new Error(
      `parameter ${index + 1} gets nothing: the tool's schema fills one parameter, and the context one more. Move it into that schema, or decorate it.`,
    );
  }
  return new Error(
    `parameter ${index + 1} has no schema. Add inputSchema to @Tool, or decorate it with @ToolParam('${name ?? 'name'}', schema). A string, number or boolean needs only its type written out. For the context, use @ToolCtx().`,
  );
}

/** Where one argument of a method comes from. */
export interface Parameter {
  read(input: unknown, call: Call, context: ExecutionContext): unknown;
  /** For a DTO: the value for a `ValidationPipe`, which would otherwise transform it a second time. */
  readPlain?(args: unknown, parsed: unknown): unknown;
  /** Present when pipes apply. */
  readonly metadata?: ArgumentMetadata;
  readonly pipes?: readonly unknown[];
}

/** What a decorator says that a parameter is. */
export type Role =
  | { context: true }
  | { whole: true; schema?: unknown; pipes: unknown[] }
  | { name: string; schema?: unknown; pipes: unknown[] }
  | Parameter;

export interface WrittenParameter {
  /** Missing for a destructured or rest parameter. */
  name?: string;
  hasDefault: boolean;
}

/** A method's parameters as its source text has them. Types carry no names at run time. */
export function writtenParameters(method: Method): WrittenParameter[] {
  const parameters: WrittenParameter[] = [];
  let current: WrittenParameter | undefined;
  let depth = 0;
  for (const { type, value } of jsTokens(Function.prototype.toString.call(method))) {
    if (/Comment|WhiteSpace|LineTerminator/.test(type)) continue;
    const sign = type === 'Punctuator' ? value : ' ';
    if (')]}'.includes(sign) && --depth === 0) break;
    if (depth === 1 && sign === ',') current = undefined;
    else if (depth === 1 && !current) {
      current = { name: type === 'IdentifierName' ? value : undefined, hasDefault: false };
      parameters.push(current);
    } else if (depth === 1 && current && sign === '=') current.hasDefault = true;
    if ('([{'.includes(sign)) depth++;
  }
  return parameters;
}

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
