import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { cached } from '../../support/collections.js';
import { isPlainObject, type JsonObject } from '../../support/json.js';
import loadDtoPackages from './dto-packages.cjs';
import { withCheckedStorage } from './metadata.js';

type IsKept = (key: string) => boolean;

/** By prototype. `undefined` for a class that excludes nothing. */
const rules = new WeakMap<object, IsKept | undefined>();

/** Removes the fields under `@Exclude()`, at any depth, and serializes nothing else. It copies only if it has to. */
export function withoutExcluded(value: unknown): unknown {
  return isWalked(value) && holdsExcluded(value, new Set()) ? copyOf(value, new Map()) : value;
}

/** Bytes and dates have no fields. A route may return a stream, from which most objects of the process can be reached. */
function isWalked(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value) || types.isDate(value))
    return false;
  return !(value instanceof EventEmitter) || ruleOf(value) !== undefined;
}

function holdsExcluded(value: JsonObject, seen: Set<object>): boolean {
  if (seen.has(value)) return false;
  seen.add(value);
  if (ruleOf(value)) return true;
  const written = writtenAs(value);
  const parts = written === value ? Object.values(value) : [written];
  return parts.some((part) => isWalked(part) && holdsExcluded(part, seen));
}

/** What JSON would make of a value. */
function writtenAs(value: JsonObject): unknown {
  return typeof value.toJSON === 'function' ? value.toJSON() : value;
}

/** With `copies`, a circular value gets a circular copy. An output schema may still strip the field that closes it. */
function copyOf(value: unknown, copies: Map<object, unknown>): unknown {
  if (!isWalked(value)) return value;
  if (copies.has(value)) return copies.get(value);
  const written = writtenAs(value);
  const isInstance = !Array.isArray(value) && !isPlainObject(value);
  // An instance that hides nothing stays as it is, since a copy would break an id, a `Map` or a decimal.
  if (!isWalked(written) || (isInstance && !holdsExcluded(value, new Set()))) return value;

  const isKept = (key: string): boolean => ruleOf(value)?.(key) !== false && ruleOf(written)?.(key) !== false;
  const copy = (Array.isArray(written) ? new Array(written.length) : {}) as JsonObject;
  copies.set(value, copy);
  for (const key of Object.keys(written).filter((own) => isKept(own) && own !== 'toJSON'))
    Object.defineProperty(copy, key, {
      value: copyOf(written[key], copies),
      enumerable: true,
      writable: true,
      configurable: true,
    });
  if (isInstance && written === value) {
    // An output schema may read a getter of the class, and that may need an excluded or a private field.
    for (const key of gettersOf(value).filter((own) => !Object.hasOwn(copy, own)))
      Object.defineProperty(copy, key, { get: () => (isKept(key) ? copyOf(value[key], copies) : undefined) });
    Object.setPrototypeOf(copy, Reflect.getPrototypeOf(value));
  }
  return copy;
}

function gettersOf(instance: object): string[] {
  const prototype = Reflect.getPrototypeOf(instance);
  if (!prototype || !Reflect.getPrototypeOf(prototype)) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype)).flatMap(([key, { get }]) =>
    get ? [key] : [],
  );
  return [...new Set([...own, ...gettersOf(prototype)])];
}

function ruleOf(instance: object): IsKept | undefined {
  if (Array.isArray(instance) || isPlainObject(instance)) return undefined;
  return cached(rules, Reflect.getPrototypeOf(instance) as object, readRule);
}

function readRule({ constructor: type }: object): IsKept | undefined {
  if (typeof type !== 'function' || !type.prototype) return undefined;
  const packages = withCheckedStorage(loadDtoPackages.transformerAlone());
  if (!packages) return undefined;
  const { storage, transformer } = packages;
  const way = transformer.TransformationType.CLASS_TO_PLAIN;
  const excluded = storage.getExcludedProperties(type, way);
  if (storage.getStrategy(type) !== 'excludeAll')
    return excluded.length > 0 ? (key) => !excluded.includes(key) : undefined;
  // A `toJSON` may have given a field the name that `@Expose` has for it.
  const exposed = storage
    .getExposedProperties(type, way)
    .filter((property) => !excluded.includes(property))
    .flatMap((property) => [property, storage.findExposeMetadata(type, property).options.name]);
  return (key) => exposed.includes(key);
}
