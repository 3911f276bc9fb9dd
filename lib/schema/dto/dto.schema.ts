import type { ValidationError, ValidatorOptions } from 'class-validator';
import { cached } from '../../support/collections.js';
import { assertMethods } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { isLarge, MAX_COLLECTED_ISSUES } from '../issues.js';
import { jsonSchema } from '../json/json.schema.js';
import { untypedPaths } from '../json/keywords.js';
import { branchesOf } from '../json/walk.js';
import { earlyRefusal } from '../large-values.js';
import type { Direction, DtoClass, JsonSchema, Parsed, Schema, SchemaIssue } from '../schema.types.js';
import { zodSchemaIn } from '../zod/zod.schema.js';
import { dtoJsonSchema } from './class-schema.js';
import loadDtoPackages from './dto-packages.cjs';
import {
  type DtoPackages,
  isAppClass,
  isTransformed,
  jsonNameOf,
  rulesOf,
  swaggerFieldsOf,
  withCheckedStorage,
} from './metadata.js';

/** The most keys that one object may have, and fewer if there are several such objects. */
const MAX_KEYS = 10_000;

const FEW_KEYS = 100;

const VALIDATOR_OPTIONS = { whitelist: true, forbidUnknownValues: true };
const TOO_MANY_KEYS = `has too many keys: an object may have ${MAX_KEYS}, and fewer if there are several large ones`;

/** A cache, since `propertyNamed` runs for each unknown field that a caller sends. */
const propertiesByName = new WeakMap<DtoClass, Map<string, string>>();

/** The schema of a class with class-validator rules. For a result, Swagger's decorators are enough. */
export function dtoSchema(type: DtoClass, direction: Direction): Schema {
  const packages = withCheckedStorage(loadDtoPackages());
  if (!packages) {
    if (direction === 'output' && swaggerFieldsOf(type).size > 0)
      return outputDto(type, loadDtoPackages.transformerAlone());
    throw new Error(
      `the class ${type.name} needs two packages to be a schema: npm install class-validator class-transformer`,
    );
  }
  return direction === 'input' ? inputDto(type, packages) : outputDto(type, packages);
}

function inputDto(type: DtoClass, packages: DtoPackages): Schema {
  const methods = ['execute', 'performValidations', 'stripEmptyErrors'];
  assertMethods(packages.Executor?.prototype, 'class-validator', 'ValidationExecutor', methods);
  // Swagger's decorators are not enforced, so values are converted and refused by the validation rules alone.
  const enforced = dtoJsonSchema(type, 'rules');
  const json = dtoJsonSchema(type, 'input');
  // Making instances of a million items takes seconds, before the first of them is validated.
  const findEarly = earlyRefusal(enforced, (excerpt) => build(excerpt, true));

  async function build(given: unknown, isLimited: boolean): Promise<Parsed> {
    const value = packages.transformer.plainToInstance(type, given);
    const errors = await (isLimited
      ? validateWithLimit(value, packages)
      : packages.validator.validate(value, VALIDATOR_OPTIONS));
    if (errors.length === 0) return { value };
    const issues: SchemaIssue[] = [];
    collectIssues(errors, [], packages, issues);
    return { issues };
  }

  async function buildLarge(given: unknown): Promise<Parsed> {
    const issues = await findEarly(given);
    if (issues.length > 0) return { issues };
    return hasTooManyKeys(given, enforced) ? { issues: [{ message: TOO_MANY_KEYS }] } : build(given, true);
  }

  return {
    json,
    enforced,
    untyped: untypedPaths(json),
    plain: (value) => value,
    parse: (given) => {
      if (!isObject(given)) return { issues: [{ message: 'expected an object' }] };
      return isLarge(given) ? buildLarge(given) : build(given, false);
    },
  };
}

function collectIssues(
  errors: ValidationError[],
  parent: string[],
  packages: DtoPackages,
  found: SchemaIssue[],
): void {
  for (const { target, property, constraints = {}, children = [] } of errors) {
    if (found.length >= MAX_COLLECTED_ISSUES) return;
    const name =
      (target && jsonNameOf(target.constructor as DtoClass, property, packages, 'input')) ?? property;
    const path = name === undefined ? parent : [...parent, name];
    for (const message of Object.values(constraints)) found.push({ path, message });
    collectIssues(children, path, packages, found);
  }
}

/** Serializes only class instances, as a route does. An interceptor may have serialized a plain object already. */
function outputDto(type: DtoClass, packages?: Pick<DtoPackages, 'transformer'>): Schema {
  const { json, parse } = jsonSchema(dtoJsonSchema(type, 'output'), 'output', { removeAdditional: 'all' });
  return {
    json,
    isExact: true,
    serializes: type,
    parse: (given) =>
      parse(packages && given instanceof type ? packages.transformer.instanceToPlain(given) : given),
  };
}

/** The part of class-validator's `ValidationExecutor` that is used here. */
interface Executor {
  readonly awaitingPromises: Promise<unknown>[];
  execute(object: object, schema: undefined, errors: ValidationError[]): void;
  /** Checks one property or item, and adds an entry for it to the list that is its last argument. */
  performValidations(...args: unknown[]): void;
  stripEmptyErrors(errors: ValidationError[]): ValidationError[];
}

type ExecutorClass = new (validator: unknown, options: ValidatorOptions) => Executor;

/** class-validator's `validate` cannot stop, and keeps an entry even for valid fields. This stops at many problems. */
async function validateWithLimit(instance: object, packages: DtoPackages): Promise<ValidationError[]> {
  const executor = new (packages.Executor as ExecutorClass)(
    new packages.validator.Validator(),
    VALIDATOR_OPTIONS,
  );
  const check = executor.performValidations.bind(executor);
  let problems = 0;
  executor.performValidations = (...args) => {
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
  const errors: ValidationError[] = [];
  executor.execute(instance, undefined, errors);
  await Promise.all(executor.awaitingPromises);
  return executor.stripEmptyErrors(errors);
}

/** class-transformer compares each key of an object with all others, except for a `Map`. That can take minutes. */
function hasTooManyKeys(input: unknown, root: JsonSchema): boolean {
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

/** Whether a class can validate an input: it has class-validator rules, or nestjs-zod has made it. */
export function isDto(type: unknown): type is DtoClass {
  if (zodSchemaIn(type)) return true;
  const packages = typeof type === 'function' && type !== Object ? loadDtoPackages() : undefined;
  return packages !== undefined && rulesOf(type as DtoClass, packages).length > 0;
}

/** Finds the DTO's validated property for a JSON field name. The two differ when `@Expose` renames the property. */
export function propertyNamed(name: string, dto: object): string | undefined {
  const type = (Reflect.getPrototypeOf(dto)?.constructor ?? Object) as DtoClass;
  return cached(propertiesByName, type, readJsonNames).get(name);
}

function readJsonNames(type: DtoClass): Map<string, string> {
  const properties = new Map<string, string>();
  const packages = withCheckedStorage(loadDtoPackages());
  if (!packages) return properties;
  for (const { propertyName } of rulesOf(type, packages)) {
    const name = jsonNameOf(type, propertyName, packages, 'input');
    if (name !== undefined && !properties.has(name)) properties.set(name, propertyName);
  }
  return properties;
}

interface DtoReader {
  read(value: unknown): unknown;
  /** The field has a `@Transform`. */
  readonly isTransformed?: boolean;
}

/** Transforms a value as class-transformer would for a class, or for its field of this name in JSON. */
export function dtoReaderOf(dto: unknown, field?: string): DtoReader | undefined {
  const packages = isAppClass(dto) ? withCheckedStorage(loadDtoPackages()) : undefined;
  if (!packages) return undefined;
  const type = dto as DtoClass<Record<string, unknown>>;
  const { plainToInstance } = packages.transformer;
  if (field === undefined) return { read: (value) => plainToInstance(type, value) };
  const property = propertyNamed(field, Object.create(type.prototype as object) as object) ?? field;
  return {
    read: (value) => plainToInstance(type, { [field]: value })[property],
    isTransformed: isTransformed(type, property, packages, 'input'),
  };
}
