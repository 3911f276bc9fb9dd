import type { Ajv, ErrorObject, Options } from 'ajv';
import { messageOf } from '../support/errors.js';
import { MULTIPLE_OF, UNIQUE_ITEMS } from './ajv-keywords.js';
import loadAjvPackages from './json/ajv-packages.cjs';
import { dialectOf, pointerSteps } from './json/walk.js';
import { OWN_PATTERNS } from './patterns.js';
import { readRefs, RememberedRefs } from './remembered-refs.js';
import type { JsonSchema, SchemaIssue } from './schema.types.js';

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

/** Throws for a schema that cannot be used. */
export function compileCheck(json: JsonSchema, options: Options): JsonCheck {
  const steps = compileInSteps(json, options);
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/**
 * Each schema gets its own Ajv. In a shared one, equal `$id`s would clash, and removed tools' schemas would stay
 * cached.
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
    // Also before, since a check that ran out of time was stopped without its `finally`.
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
