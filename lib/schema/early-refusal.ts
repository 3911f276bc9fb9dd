import { withinTime } from '../support/event-loop.js';
import { Excerpt } from './excerpt.js';
import { compileCheck, type JsonCheck } from './json-check.js';
import { keysOf } from './schema-issues.js';
import type { JsonSchema, Schema, SchemaIssue } from './schema.types.js';

/** Each library has its own idea of a format, and some of Ajv's are slow on long text. */
const OPTIONS = { validateFormats: false };

/** How long to look for more problems in a value that is known to be invalid. */
const EXPLAIN_MS = 50;

/**
 * For a validator that goes through all of a large value, whatever it finds. The listed schema finds the first
 * problem quickly, but may be stricter than the validator, as for `null`. So it only names suspects, and `parse` has
 * to agree, on an excerpt. The result gives the issues that both found, and none if the whole value has to be parsed.
 */
export function earlyRefusal(
  json: JsonSchema,
  parse: Schema['parse'],
): (value: unknown) => Promise<SchemaIssue[]> {
  let findFirst: JsonCheck | undefined;
  let findAll: JsonCheck | undefined;
  const fieldOf = (issue: SchemaIssue): string => keysOf(issue).join('.');

  return async (value) => {
    try {
      const [first] = (findFirst ??= compileCheck(json, OPTIONS))(value);
      if (!first) return [];
      const excerpt = new Excerpt(value, first);
      findAll ??= compileCheck(json, { ...OPTIONS, allErrors: true });
      const listed = excerpt.locate(findAllIn(excerpt, findAll), (subject) => subject === null);
      const suspects = new Set(listed.map(fieldOf));
      if (suspects.size === 0) return [];
      const { issues = [] } = await parse(excerpt.value);
      return excerpt.locate(issues).filter((issue) => suspects.has(fieldOf(issue)));
    } catch {
      // Ajv may not take the listing, and a transform may rely on a field that the excerpt lacks.
      return [];
    }
  };
}

/** Has a time limit, since finding all problems follows every branch of a recursive union to its end. */
export function findAllIn(excerpt: Excerpt, findAll: JsonCheck): SchemaIssue[] {
  return withinTime(EXPLAIN_MS, () => findAll(excerpt.value)) ?? [];
}
