import type { ValidationError, ValidatorOptions } from 'class-validator';
import { assertMethods } from '../support/errors.js';
import { isObject } from '../support/json.js';
import type { Packages } from './dto-fields.js';
import { branchesOf } from './json/walk.js';
import { MAX_COLLECTED_ISSUES } from './schema-issues.js';
import type { JsonSchema } from './schema.types.js';

/** The part of class-validator's `ValidationExecutor` that is used here. */
interface Executor {
  readonly awaitingPromises: Promise<unknown>[];
  execute(object: object, schema: undefined, errors: ValidationError[]): void;
  /** Checks one property or item, and adds an entry for it to the list that is its last argument. */
  performValidations(...args: unknown[]): void;
  stripEmptyErrors(errors: ValidationError[]): ValidationError[];
}

type ExecutorClass = new (validator: unknown, options: ValidatorOptions) => Executor;

/** The most keys that one object may have, and fewer if there are several such objects. */
export const MAX_KEYS = 10_000;
const FEW_KEYS = 100;

export function assertExecutor({ Executor }: Packages): void {
  const methods = ['execute', 'performValidations', 'stripEmptyErrors'];
  assertMethods(Executor?.prototype, 'class-validator', 'ValidationExecutor', methods);
}

/**
 * Like class-validator's `validate`, but it stops after many problems. That function keeps an entry for every
 * property of every item, valid or not, and has no option to stop.
 */
export async function validateWithLimit(
  instance: object,
  options: ValidatorOptions,
  packages: Packages,
): Promise<ValidationError[]> {
  const executor = new (packages.Executor as ExecutorClass)(new packages.validator.Validator(), options);
  const check = executor.performValidations.bind(executor);
  let problems = 0;
  const checkUpToLimit: typeof check = (...args) => {
    if (problems >= MAX_COLLECTED_ISSUES) return;
    const waiting = executor.awaitingPromises.length;
    check(...args);
    const entries = args.at(-1) as ValidationError[];
    const { constraints = {}, children = [] } = entries.at(-1) as ValidationError;
    // An item that is no DTO gets an entry with no property, which does not pass through here.
    if (Object.keys(constraints).length > 0 || children.some(({ property }) => property === undefined))
      problems++;
    else if (children.length === 0 && executor.awaitingPromises.length === waiting) entries.pop();
  };
  executor.performValidations = checkUpToLimit;
  const errors: ValidationError[] = [];
  executor.execute(instance, undefined, errors);
  await Promise.all(executor.awaitingPromises);
  return executor.stripEmptyErrors(errors);
}

/**
 * class-transformer compares each key of an object with all the others, unless it makes a `Map` of them. One request
 * can hold enough keys to keep it busy for minutes.
 */
export function hasTooManyKeys(input: unknown, root: JsonSchema): boolean {
  let comparisons = 0;
  function count(value: unknown, node: unknown): void {
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return;
    const schema = isObject(node) && node.$ref ? branchesOf(node, root)[0] : node;
    const { items, properties, patternProperties: ofMap } = isObject(schema) ? schema : ({} as JsonSchema);
    if (Array.isArray(value)) return value.forEach((item) => count(item, items));
    const keys = Object.keys(value);
    if (!ofMap && keys.length > FEW_KEYS) comparisons += keys.length ** 2;
    for (const key of keys) {
      if (comparisons > MAX_KEYS ** 2) return;
      const field = isObject(ofMap) ? ofMap['^'] : (properties as JsonSchema | undefined)?.[key];
      count((value as JsonSchema)[key], field);
    }
  }
  count(input, root);
  return comparisons > MAX_KEYS ** 2;
}
