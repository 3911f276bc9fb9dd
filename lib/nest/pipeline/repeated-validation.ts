import { type PipeTransform, ValidationPipe } from '@nestjs/common';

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
/** A `ValidationPipe` removes them at any depth. */
const PROTOTYPE_KEYS = ['__proto__', 'prototype', 'constructor'];

const verdicts = new WeakMap<PipeTransform, boolean>();

/**
 * Whether a pipe would only build and validate the very DTO that the schema has. If a subclass, an option or a field
 * that is not known here leaves any doubt, it would not.
 */
export function repeatsSchema(pipe: PipeTransform, type: unknown, parsed: unknown, args: unknown): boolean {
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
