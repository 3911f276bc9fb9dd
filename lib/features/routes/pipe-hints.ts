import * as common from '@nestjs/common';
import type { SwaggerOptions } from '../../schema/listed-type.js';
import { isObject } from '../../support/json.js';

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
