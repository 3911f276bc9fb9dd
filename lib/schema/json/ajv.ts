import type { Ajv, ErrorObject, FuncKeywordDefinition, Options, ValidateFunction } from 'ajv';
import { attempt, messageOf } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { MAX_COLLECTED_ISSUES } from '../issues.js';
import type { JsonSchema, SchemaIssue } from '../schema.types.js';
import loadAjvPackages from './ajv-packages.cjs';
import { isForeignPattern, OWN_PATTERNS } from './patterns.js';
import { dialectOf, forEachSchema, pointerSteps, resolve } from './walk.js';

/** Gives the problems of a value, and none if it is valid. */
export type JsonCheck = (value: unknown) => SchemaIssue[];

const MAX_NAMED_CHOICES = 100;

const AJV_OPTIONS: Options = {
  strict: false,
  ownProperties: true,
  meta: false,
  validateSchema: false,
  logger: false,
};

/** Compiles a JSON Schema with Ajv. Throws for one that cannot be used. */
export function compileCheck(json: JsonSchema, options: Options): JsonCheck {
  const steps = compileInSteps(json, options);
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/**
 * Like `compileCheck`, with a pause before each definition. Each schema gets its own Ajv: in a shared one, equal
 * `$id`s would clash, and the schemas of removed tools would stay cached.
 */
export function* compileInSteps(json: JsonSchema, options: Options): Generator<undefined, JsonCheck> {
  const { Draft7, Ajv2019, Ajv2020 } = loadAjvPackages();
  const engines = { draft: [Draft7], '2019-09': [Ajv2019], '2020-12': [Ajv2020, Draft7] }[dialectOf(json)];
  // Ajv's optimizer slows down compiling, and only removes code that V8 removes too.
  const code = { optimize: false, regExp: OWN_PATTERNS, ...options.code };
  let failure: unknown;
  for (const Engine of engines) {
    try {
      return yield* compileWith(new Engine({ ...AJV_OPTIONS, ...options, code }), json);
    } catch (error) {
      failure ??= error;
    }
  }
  throw new Error(`this is not a usable JSON Schema: ${messageOf(failure)}`);
}

function* compileWith(ajv: Ajv, json: JsonSchema): Generator<undefined, JsonCheck> {
  loadAjvPackages().addFormats(ajv).removeKeyword('id');
  for (const own of [MULTIPLE_OF, UNIQUE_ITEMS]) ajv.removeKeyword(own.keyword as string).addKeyword(own);
  // Keep `$id` only if a `$ref` may need it, since Ajv refuses an `$id` that is not a valid URI.
  const $id = JSON.stringify(json).includes('"$ref"') ? (json.$id as string | undefined) : undefined;
  const { canRemember, mayRevisit } = readRefs(json);
  const refs = canRemember ? new RememberedRefs(ajv, mayRevisit) : undefined;
  // With `$async`, Ajv would return a promise, which reads as "valid".
  const source = { ...json, $id, $async: false as const };
  const validate = refs ? yield* refs.compile(source) : ajv.compile(source);
  return (value) => {
    // A check that ran out of time was stopped without its `finally`, and has left its verdicts behind.
    refs?.forget();
    try {
      return validate(value) ? [] : [...new Set(validate.errors)].map(toIssue);
    } finally {
      refs?.forget();
    }
  };
}

function toIssue({ instancePath, message = 'is invalid', params }: ErrorObject): SchemaIssue {
  const field: unknown = params.missingProperty ?? params.additionalProperty;
  const allowed = params.allowedValues as unknown[] | undefined;
  return {
    path: [...pointerSteps(instancePath), ...(typeof field === 'string' ? [field] : [])],
    message: allowed ? `${message}: ${JSON.stringify(allowed.slice(0, MAX_NAMED_CHOICES))}` : message,
  };
}

/** Replaces Ajv's `multipleOf`, which ignores floating-point error and so refuses 19.99 as a multiple of 0.01. */
const MULTIPLE_OF: FuncKeywordDefinition = {
  keyword: 'multipleOf',
  type: 'number',
  schemaType: 'number',
  errors: false,
  error: { message: ({ schema }) => `must be multiple of ${schema}` },
  validate: (step: number, value: number) => {
    const steps = value / step;
    const slack = Number.isInteger(step) ? 0 : Math.abs(steps) * 4 * Number.EPSILON;
    return Math.abs(steps - Math.round(steps)) <= slack;
  },
};

const hasUniqueItems: NonNullable<FuncKeywordDefinition['validate']> = (
  wanted: boolean,
  items: unknown[],
) => {
  if (!wanted) return true;
  const seen = new Map<string, number>();
  return items.every((item, index) => {
    const text = canonicalText(item);
    const earlier = seen.get(text);
    seen.set(text, index);
    if (earlier === undefined) return true;
    const message = `must NOT have duplicate items (items ## ${earlier} and ${index} are identical)`;
    Object.assign(hasUniqueItems, { errors: [{ keyword: 'uniqueItems', message, params: {} }] });
    return false;
  });
};

/** Replaces Ajv's `uniqueItems`, which compares every object with every other. */
const UNIQUE_ITEMS: FuncKeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  schemaType: 'boolean',
  validate: hasUniqueItems,
};

/** The same text for equal values, whatever the order of their keys. */
function canonicalText(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalText).join()}]`;
  if (typeof value === 'string' || value instanceof Date) return JSON.stringify(value);
  if (!isObject(value)) return String(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}:${canonicalText(value[key])}`).join()}}`;
}

type KeywordCheck = ReturnType<NonNullable<FuncKeywordDefinition['compile']>>;

/** The keywords under which several schemas apply to one value. */
const BRANCHING = ['anyOf', 'oneOf', 'allOf', 'if', 'not', 'dependentSchemas', 'dependencies', 'contains'];
/** The keywords whose meaning depends on what only Ajv's own `$ref` keeps track of. */
const TRACKING = ['unevaluatedProperties', 'unevaluatedItems', '$dynamicRef', '$recursiveRef'];
const ROOT = 'urn:nestjs-mcp-tools:schema';

/**
 * `mayRevisit`: the schema has both branches and references, so it can check one value once for each path to it, and
 * the paths multiply with each level. `canRemember`: `RememberedRefs` can replace Ajv's `$ref` in it.
 */
export function readRefs(json: JsonSchema): { mayRevisit: boolean; canRemember: boolean } {
  let hasRefs = false;
  let hasBranches = false;
  let needsAjv = false;
  forEachSchema(json, (node) => {
    const { $ref, $id } = node;
    hasRefs ||= ($ref ?? node.$dynamicRef ?? node.$recursiveRef) !== undefined;
    hasBranches ||= BRANCHING.some((keyword) => keyword in node);
    needsAjv ||=
      TRACKING.some((keyword) => keyword in node) ||
      ($id !== undefined && node !== json) ||
      (typeof $ref === 'string' && !/^#(\/|$)/.test($ref));
  });
  const mayRevisit = hasRefs && hasBranches;
  return { mayRevisit, canRemember: hasRefs && !needsAjv };
}

/** A `$ref` that checks each object once for each target. With Ajv's own, a recursive union takes exponential time. */
class RememberedRefs {
  private readonly targets = new Map<string, ValidateFunction | undefined>();
  private readonly verdicts = new Map<string, Map<unknown, ErrorObject[]>>();
  private visits = 0;

  constructor(
    private readonly ajv: Ajv,
    private readonly mayRevisit: boolean,
  ) {
    ajv.removeKeyword('$ref').addKeyword({
      keyword: '$ref',
      schemaType: 'string',
      before: 'type',
      compile: (reference: string) => this.keywordFor(reference),
    });
  }

  /** Pauses before each target, so that a schema with many definitions can be compiled in steps. */
  *compile(json: JsonSchema): Generator<undefined, ValidateFunction> {
    this.ajv.addSchema({ ...json, $id: ROOT });
    const root = this.ajv.getSchema(ROOT) as ValidateFunction;
    // Compiling a target may add more, which this loop then comes to.
    for (const reference of this.targets.keys()) {
      yield;
      const target = /^#\/?$/.test(reference) ? root : this.ajv.getSchema(ROOT + reference);
      if (!target) throw new Error(`can't resolve reference ${reference}`);
      this.targets.set(reference, target as ValidateFunction);
    }
    return root;
  }

  forget(): void {
    this.verdicts.clear();
  }

  private keywordFor(reference: string): KeywordCheck {
    this.targets.set(reference, this.targets.get(reference));
    const check: KeywordCheck = (value: unknown, place) => {
      const errors = this.errorsOf(reference, value, place);
      // A copy, since Ajv adds to the list that it is given.
      if (errors.length > 0) check.errors = [...errors];
      return errors.length === 0;
    };
    return check;
  }

  private errorsOf(reference: string, value: unknown, place: Parameters<KeywordCheck>[1]): ErrorObject[] {
    const isContainer = typeof value === 'object' && value !== null;
    const visit = isContainer ? ++this.visits : undefined;
    const known = this.verdicts.get(reference)?.get(value);
    if (known) return known;

    const target = this.targets.get(reference) as ValidateFunction;
    // Each branch reports the errors of the levels below it again, so they too would multiply.
    const errors = target(value, place) ? [] : [...new Set(target.errors)].slice(0, MAX_COLLECTED_ISSUES);
    // A value that led to no further reference is cheaper to check again than to remember.
    if (this.mayRevisit && isContainer && visit !== this.visits)
      this.verdicts.set(reference, (this.verdicts.get(reference) ?? new Map()).set(value, errors));
    return errors;
  }
}

const TYPES = new Set<unknown>(['string', 'number', 'integer', 'boolean', 'null', 'object', 'array']);
const MAX_TRIED_PATTERN = 1000;

type Test = (value: unknown, root: JsonSchema) => boolean;

const each = (keywords: string, test: Test): [string, Test][] =>
  keywords.split(' ').map((keyword) => [keyword, test]);
/** Whether a value has the type of a JSON Schema. */
export const isSchema = (value: unknown): boolean => isObject(value) || typeof value === 'boolean';

/** What Ajv takes as the value of each common keyword. */
const WELL_FORMED = new Map<string, Test>([
  ['type', (type) => TYPES.has(type) || (Array.isArray(type) && type.every((name) => TYPES.has(name)))],
  ['$ref', (reference, root) => typeof reference === 'string' && isSchema(resolve(reference, root))],
  ['enum', (choices) => Array.isArray(choices) && choices.length > 0],
  ['pattern', isPattern],
  ['format', (name) => typeof name === 'string'],
  ['items', (items) => isSchema(items) || Array.isArray(items)],
  ['dependentRequired', (lists) => isObject(lists) && Object.values(lists).every(isNames)],
  ['required', isNames],
  ['uniqueItems', (flag) => typeof flag === 'boolean'],
  ['patternProperties', (fields) => isObject(fields) && Object.keys(fields).every(isPattern)],
  ['properties', isObject],
  ...each('anyOf oneOf allOf prefixItems', Array.isArray),
  ...each('additionalProperties propertyNames contains not if', isSchema),
  ...each('minimum maximum exclusiveMinimum exclusiveMaximum multipleOf', Number.isFinite),
  ...each(
    'minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains',
    Number.isFinite,
  ),
]);

/** Whether Ajv takes this value for a keyword. Not for `$ref`, which depends on its document. */
export function isWellFormed(keyword: string, value: unknown): boolean {
  return WELL_FORMED.get(keyword)?.(value, {}) !== false;
}

/** Whether any keyword in a document has a value that Ajv may refuse. It is much cheaper than compiling. */
export function looksBroken(json: JsonSchema): boolean {
  let isBroken = false;
  forEachSchema(json, (node) => {
    for (const keyword in node) isBroken ||= WELL_FORMED.get(keyword)?.(node[keyword], json) === false;
  });
  return isBroken;
}

function isNames(list: unknown): boolean {
  return Array.isArray(list) && list.every((name) => typeof name === 'string');
}

function isPattern(pattern: unknown): boolean {
  if (typeof pattern !== 'string') return false;
  if (isForeignPattern(pattern)) return true;
  // Without the `u` flag, which makes classes such as `\p{L}` slow to parse.
  return pattern.length > MAX_TRIED_PATTERN || attempt(() => new RegExp(pattern)) !== undefined;
}
