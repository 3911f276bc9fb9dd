import { type ArgumentMetadata, type PipeTransform, ValidationPipe } from '@nestjs/common';
import { clientErrorStatus } from '../../call/failure.js';
import { propertyNamed } from '../../schema/dto.schema.js';
import { zodSchemaIn } from '../../schema/zod.schema.js';
import type { JsonObject } from '../../support/json.js';
import type { Parameter } from '../parameter.types.js';
import { repeatsSchema } from './repeated-validation.js';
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

/** Removes what was sent and the schema has stripped, which a `ValidationPipe` without `whitelist` lets through. */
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
