import type { Options } from 'ajv';
import { attempt } from '../../support/errors.js';
import { toJson } from '../../support/json.js';
import { isLarge, keysOf } from '../issues.js';
import { Excerpt } from '../large-values.js';
import type { Direction, JsonSchema, Schema, SchemaIssue } from '../schema.types.js';
import { compileCheck, type JsonCheck, readRefs } from './ajv.js';

/** A JSON Schema of the app's own. A remote's is not trusted, and goes to `remoteSchemaOf`. */
export function jsonSchema(json: JsonSchema, direction: Direction, options: Options = {}): Schema {
  const findAll = compileCheck(json, { ...options, allErrors: true });
  const { mayRevisit, canRemember } = readRefs(json);
  let findFirst: JsonCheck | undefined;

  function issuesOf(value: unknown): SchemaIssue[] {
    if ((canRemember || !mayRevisit) && !isLarge(value)) return findAll(value);
    // To stop early, Ajv nests a block for each property, and thousands of them overflow the stack.
    findFirst ??= attempt(() => compileCheck(json, options)) ?? findAll;
    const first = findFirst(value);
    if (!first[0]) return first;
    const all = [...first, ...new Excerpt(value, first[0]).issuesBy(findAll)];
    const distinct = new Map(all.map((issue) => [[...keysOf(issue), issue.message].join(), issue]));
    return [...distinct.values()];
  }

  return {
    json,
    isExact: true,
    parse: (given) => {
      const value = direction === 'output' ? toJson(given) : given;
      const issues = issuesOf(value);
      return issues.length > 0 ? { issues } : { value };
    },
  };
}
