import { EventEmitter } from 'node:events';
import { isObject, isPlainObject, type JsonObject } from '../support/json.js';
import { assertMarks } from './dto-fields.js';
import loadDtoPackages from './dto-packages.cjs';

type IsKept = (key: string) => boolean;

/** By prototype. `undefined` for a class that excludes nothing. */
const rules = new WeakMap<object, IsKept | undefined>();

class Circular extends Error {}

/**
 * A value without the fields that class-transformer's `@Exclude()` marks, at any depth. Nothing else of a serializer
 * is done, and only what holds such a field is copied.
 */
export function withoutExcluded(value: unknown): unknown {
  try {
    return strip(value, []);
  } catch (error) {
    // It cannot be written as JSON, so none of it leaves.
    if (error instanceof Circular) return value;
    throw error;
  }
}

function strip(value: unknown, ancestors: object[]): unknown {
  if (typeof value !== 'object' || value === null || !mayHoldFields(value)) return value;
  if (ancestors.includes(value)) throw new Circular();
  ancestors.push(value);
  const isKept = Array.isArray(value) || isPlainObject(value) ? undefined : ruleOf(value);
  const { toJSON } = value as { toJSON?: unknown };
  const written: unknown = typeof toJSON === 'function' ? toJSON.call(value) : value;
  const stripped = Array.isArray(written)
    ? stripItems(written, ancestors)
    : isObject(written)
      ? stripFields(written, written === value ? isKept : bothOf(isKept, ruleOf(written)), ancestors)
      : written;
  ancestors.pop();
  return stripped === written ? value : stripped;
}

/** A route may return bytes, a stream, or the platform's own response. */
function mayHoldFields(value: object): boolean {
  return !(
    ArrayBuffer.isView(value) ||
    value instanceof Date ||
    value instanceof EventEmitter ||
    isReply(value)
  );
}

function isReply(value: { raw?: unknown }): boolean {
  return value.raw instanceof EventEmitter;
}

function stripItems(items: unknown[], ancestors: object[]): unknown[] {
  let copy: unknown[] | undefined;
  for (let index = 0; index < items.length; index++) {
    const item = strip(items[index], ancestors);
    if (!Object.is(item, items[index])) (copy ??= [...items])[index] = item;
  }
  return copy ?? items;
}

function stripFields(fields: JsonObject, isKept: IsKept | undefined, ancestors: object[]): JsonObject {
  let copy: JsonObject | undefined;
  for (const key of Object.keys(fields)) {
    const given = fields[key];
    const field = isKept?.(key) === false ? undefined : strip(given, ancestors);
    if (Object.is(field, given)) continue;
    copy ??= { ...fields };
    if (field === undefined) delete copy[key];
    else copy[key] = field;
  }
  // An output schema may read the getters of its class.
  const keepsClass = copy && !('toJSON' in fields);
  return keepsClass
    ? (Object.setPrototypeOf(copy, Reflect.getPrototypeOf(fields)) as JsonObject)
    : (copy ?? fields);
}

function bothOf(first: IsKept | undefined, second: IsKept | undefined): IsKept | undefined {
  return first && second ? (key) => first(key) && second(key) : (first ?? second);
}

function ruleOf(instance: object): IsKept | undefined {
  if (isPlainObject(instance)) return undefined;
  const prototype = Reflect.getPrototypeOf(instance) as object;
  if (!rules.has(prototype)) rules.set(prototype, readRule(prototype.constructor));
  return rules.get(prototype);
}

function readRule(type: object): IsKept | undefined {
  const packages =
    typeof type === 'function' && type.prototype ? loadDtoPackages.transformerAlone() : undefined;
  if (!packages) return undefined;
  assertMarks(packages);
  const { marks, transformer } = packages;
  const [own, way] = [type as () => void, transformer.TransformationType.CLASS_TO_PLAIN];
  const excluded = marks.getExcludedProperties(own, way);
  if (marks.getStrategy(own) !== 'excludeAll')
    return excluded.length > 0 ? (key) => !excluded.includes(key) : undefined;
  // A `toJSON` may have given a field the name that `@Expose` has for it.
  const exposed = marks
    .getExposedProperties(own, way)
    .filter((property) => !excluded.includes(property))
    .flatMap((property) => [property, marks.findExposeMetadata(own, property).options.name]);
  return (key) => exposed.includes(key);
}
