import { type ArgumentMetadata, type PipeTransform, ValidationPipe } from '@nestjs/common';
import type { Call } from '../../tool/call.js';
import { clientErrorStatus } from '../../tool/failure.js';
import type { JsonObject } from '../../tool/json.js';
import type { Parameter } from '../parameters.js';
import type { ToolExecutionContext } from './tool-execution-context.js';

/** Runs one parameter's value through its pipes. */
export async function transform(
  parsed: unknown,
  { metadata, readPlain }: Parameter,
  pipes: PipeTransform[],
  context: ToolExecutionContext,
  call: Call,
): Promise<unknown> {
  const validatesAgain =
    readPlain && metadata?.metatype !== Object && pipes.some((pipe) => pipe instanceof ValidationPipe);
  const given = validatesAgain ? readPlain(call) : parsed;
  let value = given;
  try {
    for (const pipe of pipes) value = await pipe.transform(value, metadata as ArgumentMetadata);
  } catch (error) {
    if ([400, 422].includes(clientErrorStatus(error) ?? 0)) context.refusedByPipe = error;
    throw error;
  }
  return validatesAgain ? withoutUnknownFields(value, given, parsed) : value;
}

/** Removes what was sent and the schema has stripped, which a `ValidationPipe` without `whitelist` lets through. */
function withoutUnknownFields(value: unknown, sent: unknown, parsed: unknown): unknown {
  if (!isContainer(value) || !isContainer(sent) || !isContainer(parsed) || Object.keys(sent).length === 0)
    return value;
  const own = value === sent ? Object.assign(Array.isArray(value) ? [] : {}, value) : value;
  for (const key of Object.keys(own)) {
    if (!Object.hasOwn(sent, key)) continue;
    if (Object.hasOwn(parsed, key)) own[key] = withoutUnknownFields(own[key], sent[key], parsed[key]);
    else if (!Array.isArray(own)) delete own[key];
  }
  return own;
}

function isContainer(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null;
}
