import type { ArgumentMetadata, ExecutionContext, Type } from '@nestjs/common';
import { z } from 'zod';
import type { Call } from '../tool/call.js';
import { contextOf } from '../tool/call-context.js';
import type { JsonObject } from '../tool/json.js';
import { isDto } from '../tool/schema/dto.schema.js';
import { type Field, fieldsSchema } from '../tool/schema/fields.js';
import { inputSchemaOf, valueSchemaOf } from '../tool/schema/schema.js';
import type { Schema } from '../tool/schema/schema.types.js';
import { at } from '../tool/tool.error.js';
import { type Declaration, parameterMarksOf } from './method.metadata.js';
import { NEST } from './nest-metadata.js';
import { writtenParameters } from './parameter-names.js';
import { type Role, routeRoles } from './route-arguments.js';

/** Where one argument of a method comes from. */
export interface Parameter {
  read(input: unknown, call: Call, context: ExecutionContext): unknown;
  /** For a DTO: the value for a `ValidationPipe`, which would otherwise transform it a second time. */
  readPlain?(call: Call): unknown;
  /** Present when pipes apply. */
  readonly metadata?: ArgumentMetadata;
  readonly pipes?: readonly unknown[];
}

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

/** Works out a method's input schema, and what each of its parameters gets. */
export function planParameters(
  declaration: Declaration,
  inputSchema: unknown,
): { input: Schema; parameters: Parameter[] } {
  const { holder, key, original } = declaration;
  const types = (Reflect.getOwnMetadata(NEST.parameterTypes, holder, key) ?? []) as (Type | undefined)[];
  const written = writtenParameters(original);
  const roles = new Map<number, Role>([...routeRoles(declaration), ...parameterMarksOf(declaration)]);
  const count = Math.max(types.length || written.length, ...[...roles.keys()].map((index) => index + 1));
  const free = Array.from({ length: count }, (_, index) => index).filter((index) => !roles.has(index));

  // `@Body()` takes the whole input. So does the first free parameter, given a schema or a DTO type.
  const body = [...roles].find(
    (entry): entry is [number, Extract<Role, { whole: true }>] => 'whole' in entry[1],
  );
  const wholeAt = body?.[0] ?? free[0];
  const wholeType = wholeAt === undefined ? undefined : types[wholeAt];
  const source =
    inputSchema ?? body?.[1].schema ?? (isDto(wholeType) && (body || wholeAt === 0) ? wholeType : undefined);
  const whole = source === undefined ? undefined : at('inputSchema', () => inputSchemaOf(source));
  if (whole) {
    if (!body && wholeAt !== undefined) roles.set(wholeAt, { whole: true, pipes: [] });
    const contextAt = free.find((index) => index !== wholeAt);
    if (contextAt !== undefined) roles.set(contextAt, { context: true });
  }

  const fields: Field[] = [];
  const parameters = Array.from({ length: count }, (_, index): Parameter => {
    const metatype = types[index];
    const name = written[index]?.name;
    const role =
      roles.get(index) ?? (!whole && name && PRIMITIVES.has(metatype) ? { name, pipes: [] } : undefined);
    if (!role || ('whole' in role && !whole)) throw noSchema(index, name, whole !== undefined);
    if ('context' in role) return CONTEXT;
    if ('read' in role) return { ...role, metadata: role.metadata && { ...role.metadata, metatype } };
    if ('whole' in role) {
      const readPlain = whole?.plain && ((call: Call): unknown => whole.plain?.(call.args));
      return { read: (input) => input, readPlain, metadata: { type: 'body', metatype }, pipes: role.pipes };
    }

    if (whole && role.schema)
      throw new Error(`parameter ${index + 1} has a schema, and so has the tool. Keep one of them.`);
    if (fields.some((field) => field.name === role.name))
      throw new Error(`two parameters are named "${role.name}". Rename one.`);
    const schema = whole ? undefined : fieldSchema(role, metatype);
    if (schema) fields.push({ name: role.name, schema, optional: written[index]?.hasDefault });
    else if (!whole) throw noSchema(index, role.name, false);
    return {
      read: (input) => (input as JsonObject)[role.name],
      readPlain: schema?.plain && ((call) => schema.plain?.((call.args as JsonObject)[role.name])),
      metadata: { type: 'body', metatype, data: role.name },
      pipes: role.pipes,
    };
  });
  return { input: whole ?? fieldsSchema(fields), parameters };
}

function fieldSchema(
  { name, schema }: { name: string; schema?: unknown },
  type: unknown,
): Schema | undefined {
  const source = schema ?? (!PRIMITIVES.has(type) && isDto(type) ? type : undefined);
  return source === undefined ? PRIMITIVES.get(type) : at(`parameter "${name}"`, () => valueSchemaOf(source));
}

function noSchema(index: number, name: string | undefined, hasInputSchema: boolean): Error {
  if (hasInputSchema) {
    return new Error(
      `parameter ${index + 1} gets nothing: inputSchema fills one parameter, and the context one more. Remove or decorate it.`,
    );
  }
  return new Error(
    `parameter ${index + 1} has no schema. Add inputSchema to @Tool, or decorate it with @ToolParam('${name ?? 'name'}', schema). For the context, use @ToolCtx().`,
  );
}
