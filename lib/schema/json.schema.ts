import { isDeepStrictEqual } from 'node:util';
import type { Options } from 'ajv';
import { toJson } from '../support/json.js';
import { withinTime } from '../support/time-limit.js';
import { compileCheck, type JsonCheck } from './json-check.js';
import { readRefs } from './remembered-refs.js';
import type { Direction, JsonSchema, Schema, SchemaIssue } from './schema.types.js';
import { Excerpt, isLarge } from './value-size.js';

/** How long to look for more problems in a value that is known to be invalid. */
const EXPLAIN_MS = 50;

/** A JSON Schema of the app's own. A remote's goes to `RemoteSchema`. */
export function jsonSchema(json: JsonSchema, direction: Direction, options?: Options): Schema {
  const findAll = compileCheck(json, { ...options, allErrors: true });
  const { mayRevisit, canRemember } = readRefs(json);
  let findFirst: JsonCheck | undefined;

  function compileFindFirst(): JsonCheck {
    try {
      return compileCheck(json, options ?? {});
    } catch {
      // To stop early, Ajv nests a block for each property, and thousands of them overflow the stack.
      return findAll;
    }
  }

  function issuesOf(value: unknown): SchemaIssue[] {
    if ((canRemember || !mayRevisit) && !isLarge(value)) return findAll(value);
    const first = (findFirst ??= compileFindFirst())(value);
    if (first.length === 0) return first;
    const excerpt = new Excerpt(value);
    const more = excerpt.trueIssues(withinTime(EXPLAIN_MS, () => findAll(excerpt.value)) ?? []);
    const named = first.slice(0, 5);
    return [...named, ...more.filter((issue) => !named.some((known) => isDeepStrictEqual(known, issue)))];
  }

  return {
    json,
    parse: (given) => {
      const value = direction === 'output' ? toJson(given) : given;
      const issues = issuesOf(value);
      return issues.length > 0 ? { issues } : { value };
    },
  };
}
