import { Ajv, type ErrorObject, type FuncKeywordDefinition, type Options, type ValidateFunction } from 'ajv';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import { messageOf } from '../support/errors.js';
import { toJson } from '../support/json.js';
import { pointerSteps } from './json-schema-tree.js';
import type { Direction, JsonSchema, Schema, SchemaIssue } from './schema.types.js';

/** Patterns written for other languages often hold escapes that JavaScript's Unicode mode refuses. */
function tolerantRegExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}

const AJV_OPTIONS: Options = {
  strict: false,
  allErrors: true,
  ownProperties: true,
  meta: false,
  validateSchema: false,
  logger: false,
  code: { regExp: Object.assign(tolerantRegExp, { code: 'tolerantRegExp' }) },
};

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

export function jsonSchema(json: JsonSchema, direction: Direction, options?: Options): Schema {
  const validate = compile(json, options);
  return {
    json,
    parse: (given) => {
      const value = direction === 'output' ? toJson(given) : given;
      return validate(value) ? { value } : { issues: (validate.errors ?? []).map(toIssue) };
    },
  };
}

/**
 * Each schema gets its own Ajv. In a shared one, equal `$id`s would clash, and removed tools' schemas would stay
 * cached.
 */
function compile(json: JsonSchema, options?: Options): ValidateFunction {
  const dialect = String(json.$schema);
  const engines = /draft-0\d/.test(dialect)
    ? [Ajv]
    : dialect.includes('2019-09')
      ? [Ajv2019]
      : [Ajv2020, Ajv];
  // Keep `$id` only if a `$ref` may need it, since Ajv refuses an `$id` that is not a valid URI.
  const $id = JSON.stringify(json).includes('"$ref"') ? (json.$id as string | undefined) : undefined;
  let failure: unknown;
  for (const Engine of engines) {
    try {
      // With `$async`, Ajv would return a promise, which reads as "valid".
      return formats
        .default(new Engine({ ...AJV_OPTIONS, ...options }))
        .removeKeyword('id')
        .removeKeyword('multipleOf')
        .addKeyword(MULTIPLE_OF)
        .compile({ ...json, $id, $async: false });
    } catch (error) {
      failure ??= error;
    }
  }
  throw new Error(`this is not a usable JSON Schema: ${messageOf(failure)}`);
}

function toIssue({ instancePath, message = 'is invalid', params }: ErrorObject): SchemaIssue {
  const field: unknown = params.missingProperty ?? params.additionalProperty;
  const allowed: unknown = params.allowedValues;
  return {
    path: [...pointerSteps(instancePath), ...(typeof field === 'string' ? [field] : [])],
    message: allowed ? `${message}: ${JSON.stringify(allowed)}` : message,
  };
}
