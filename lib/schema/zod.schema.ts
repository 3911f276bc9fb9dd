import { z } from 'zod';
import { assertInternal } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { markNative, NATIVE_SCHEMAS } from './coerce.js';
import { forEachSchema } from './json/walk.js';
import { isLarge, MAX_COLLECTED_ISSUES } from './schema-issues.js';
import type { Direction, JsonSchema, Schema, SchemaIssue } from './schema.types.js';
import { withIssueLimit } from './zod-limit.js';
import { fitToOutput, openIntersections } from './zod-output.js';

const NOT_JSON = new Set([
  'map',
  'set',
  'symbol',
  'function',
  'custom',
  'transform',
  'nan',
  'file',
  'promise',
]);
const NO_DATE = 'Invalid input: expected date, received string';
const DATE_HELP = 'expected a date such as 2030-01-31, or a time with its zone such as 2030-01-31T09:00:00Z';
// Zod copies the document after `override`, so a node is marked with a key first.
const MARK = 'x-native-type';

// Zod documents `_zod.def` for libraries, but not these two. Without them, every field would read as required.
const { optin, optout } = z.optional(z.string())._zod;
assertInternal(optin !== undefined && optout === 'optional', 'zod', '_zod.optin and _zod.optout');

export function isZod4(source: unknown): source is z.core.$ZodType {
  return isObject(source) && '_zod' in source;
}

/** The schema of a DTO class that nestjs-zod has made. */
export function zodSchemaIn(type: unknown): unknown {
  return typeof type === 'function' && 'isZodDto' in type && 'schema' in type ? type.schema : undefined;
}

export function zodSchema(source: z.core.$ZodType, direction: Direction): Schema {
  if (direction === 'output' && source._zod.optout === 'optional') {
    throw new Error('it is optional, and clients want a value for every call. Use .nullable() instead.');
  }
  return {
    json: toJsonSchema(source, direction),
    optional: source._zod.optin !== undefined,
    // Never the synchronous try of Standard Schema: it starts an async check twice, and drops one promise.
    parse: async (value) => {
      const outcome = await z.safeParseAsync(isLarge(value) ? withIssueLimit(source) : source, value);
      if (outcome.success) return { value: outcome.data };
      const issues: SchemaIssue[] = [];
      collectIssues(outcome.error.issues, { path: [], message: '' }, issues);
      return { issues };
    },
  };
}

function toJsonSchema(source: z.core.$ZodType, io: Direction): JsonSchema {
  const json: JsonSchema = {
    ...z.toJSONSchema(source, {
      io,
      unrepresentable: 'any',
      override: ({ zodSchema: node, jsonSchema: target, path }) => {
        const { type } = node._zod.def;
        if (io === 'output') fitToOutput(node, target);
        if (type === 'date' || type === 'bigint')
          Object.assign(target, NATIVE_SCHEMAS[type], { [MARK]: type });
        else if (NOT_JSON.has(type) && !target.type) throw unlistable(type, path);
      },
    }),
  };
  // The default dialect of MCP, and a validator for draft-07 refuses a schema that names it.
  delete json.$schema;
  if (io === 'output') openIntersections(json);
  forEachSchema(json, (node) => {
    if (node[MARK]) markNative(node, node[MARK] as 'date' | 'bigint');
    delete node[MARK];
  });
  return json;
}

function unlistable(type: string, path: (string | number)[]): Error {
  const field = path.filter((_step, index) => path[index - 1] === 'properties').join('.');
  const fix = type === 'transform' ? 'Add .pipe(schema) to say what it gives.' : 'Use a type that JSON has.';
  return new Error(
    `${field ? `the field "${field}"` : 'it'} is a Zod ${type}, which has no JSON Schema. ${fix}`,
  );
}

/**
 * A failed union says only "Invalid input". The branch with the fewest faults names fields. In a recursive union the
 * branches multiply with each level, so the walk ends once there are enough issues.
 */
function collectIssues(
  issues: readonly z.core.$ZodIssue[],
  prefix: { path: PropertyKey[]; message: string },
  found: SchemaIssue[],
): void {
  for (const issue of issues) {
    if (found.length >= MAX_COLLECTED_ISSUES) return;
    const path = [...prefix.path, ...issue.path];
    if (issue.code !== 'invalid_union' || issue.errors.length === 0) {
      found.push({ path, message: prefix.message + (issue.message === NO_DATE ? DATE_HELP : issue.message) });
      continue;
    }
    const fewest = Math.min(...issue.errors.map((branch) => branch.length));
    for (const [index, branch] of issue.errors.filter(({ length }) => length === fewest).entries())
      collectIssues(branch, { path, message: index > 0 ? '(or) ' : prefix.message }, found);
  }
}
