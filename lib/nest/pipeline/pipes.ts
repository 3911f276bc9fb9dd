import { type ArgumentMetadata, type PipeTransform, ValidationPipe } from '@nestjs/common';
import { clientErrorStatus } from '../../call/failure.js';
import { propertyNamed } from '../../schema/dto/dto.schema.js';
import { zodSchemaIn } from '../../schema/zod/zod.schema.js';
import type { JsonObject } from '../../support/json.js';
import type { Parameter } from '../parameters.js';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Runs one parameter's value through its pipes. */
export async function transform(
  parsed: unknown,
  { metadata, readPlain }: Parameter,
  pipes: PipeTransform[],
  context: ToolExecutionContext,
  args: unknown,
): Promise<unknown> {
  const type = metadata?.metatype;
  const [first, ...rest] = pipes;
  const buildsDto = (pipe: PipeTransform): boolean => parsesAgain(pipe, type);
  const skipsFirst = readPlain && first && repeatsSchema(first, type, parsed, args) && !rest.some(buildsDto);
  const needed = skipsFirst ? rest : pipes;
  const validatesAgain = readPlain && needed.some(buildsDto);
  const given = validatesAgain ? readPlain(args, parsed) : parsed;
  let value = given;
  try {
    for (const pipe of needed) value = await pipe.transform(value, metadata as ArgumentMetadata);
  } catch (error) {
    if ([400, 422].includes(clientErrorStatus(error) ?? 0)) context.refusedByPipe = error;
    throw error;
  }
  return validatesAgain ? withoutUnknownFields(value, given, parsed) : value;
}

/** Whether a pipe makes the DTO from plain input itself. One that is not Nest's is known only by its name. */
function parsesAgain(pipe: PipeTransform, type: unknown): boolean {
  const isZodPipe = pipe.constructor.name.includes('Zod');
  if (zodSchemaIn(type)) return isZodPipe;
  const validates =
    pipe instanceof ValidationPipe || (!isZodPipe && pipe.constructor.name.endsWith('ValidationPipe'));
  return validates && type !== Object;
}

/** Removes the fields that the schema has stripped, which a `ValidationPipe` without `whitelist` would let through. */
function withoutUnknownFields(value: unknown, sent: unknown, parsed: unknown): unknown {
  if (!isContainer(value) || !isContainer(sent) || !isContainer(parsed) || Object.keys(sent).length === 0)
    return value;
  const own = value === sent ? Object.assign(Array.isArray(value) ? [] : {}, value) : value;
  for (const key of Object.keys(own)) {
    if (!Object.hasOwn(sent, key)) continue;
    const property = Object.hasOwn(parsed, key) ? key : propertyNamed(key, parsed);
    if (property) own[key] = withoutUnknownFields(own[key], sent[key], parsed[property]);
    else if (!Array.isArray(own)) delete own[key];
  }
  return own;
}

function isContainer(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null;
}

/** The fields of a `ValidationPipe` that cannot change which input passes, or what is made of it. */
const HARMLESS_FIELDS = [
  'isDetailedOutputDisabled',
  'errorHttpStatusCode',
  'exceptionFactory',
  'validateCustomDecorators',
  'errorFormat',
  'maxErrorMessagesLength',
];
/** The options of class-validator that the schema has on, or that only shape the errors. */
const HARMLESS_OPTIONS = [
  'whitelist',
  'forbidUnknownValues',
  'stopAtFirstError',
  'validationError',
  'dismissDefaultMessages',
];
/** A `ValidationPipe` removes these keys at any depth, so it has to run for arguments that have one. */
const PROTOTYPE_KEYS = ['__proto__', 'prototype', 'constructor'];

const verdicts = new WeakMap<PipeTransform, boolean>();

/**
 * Whether a pipe can be skipped, because it would only build and validate the DTO that the schema has just made. A
 * subclass, or an option or a field that is not known here, makes the pipe run.
 */
function repeatsSchema(pipe: PipeTransform, type: unknown, parsed: unknown, args: unknown): boolean {
  let isPlain = verdicts.get(pipe);
  if (isPlain === undefined) verdicts.set(pipe, (isPlain = isPlainTransformingPipe(pipe)));
  return isPlain && Object(parsed).constructor === type && !hasPrototypeKey(args);
}

function isPlainTransformingPipe(pipe: PipeTransform): boolean {
  if (Object.getPrototypeOf(pipe) !== ValidationPipe.prototype) return false;
  const { isTransformEnabled, validatorOptions, ...others } = pipe as unknown as Record<string, unknown>;
  return (
    isTransformEnabled === true &&
    setsOnly(others, HARMLESS_FIELDS) &&
    setsOnly(Object(validatorOptions), HARMLESS_OPTIONS)
  );
}

function setsOnly(settings: object, names: string[]): boolean {
  return Object.entries(settings).every(([name, value]) => value === undefined || names.includes(name));
}

function hasPrototypeKey(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if (Array.isArray(value)) return value.some(hasPrototypeKey);
  for (const key in value)
    if (PROTOTYPE_KEYS.includes(key) || hasPrototypeKey(value[key as never])) return true;
  return false;
}
