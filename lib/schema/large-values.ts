import { withinTime } from '../support/event-loop.js';
import { isPlainObject, type JsonObject } from '../support/json.js';
import { keysOf, SMALL_SIZE } from './issues.js';
import { compileCheck, type JsonCheck } from './json/ajv.js';
import type { JsonSchema, Schema, SchemaIssue } from './schema.types.js';

/** Each library has its own idea of a format, and some of Ajv's are slow on long text. */
const OPTIONS = { validateFormats: false };

/** How long to look for more problems in a value that is known to be invalid. */
const EXPLAIN_MS = 50;

/** An array or object up to this long may be a tuple or have a tag, so its start is kept. */
const FEW_MEMBERS = 100;

/**
 * Refuses a large value quickly, for a validator that would go through all of it whatever it finds. Ajv finds the
 * first problem by the listed schema, which may be stricter than the validator, as for `null`. So `parse` has to
 * confirm it on an excerpt. The returned function gives the issues that both found, or none if the whole value has to
 * be parsed.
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
      const listed = excerpt.issuesBy(findAll, (subject) => subject === null);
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

/** A copy of the part of a large value that starts at a known problem, small enough to find all problems in it. */
export class Excerpt {
  readonly value: unknown;
  private readonly shortened = new Set<unknown>();
  /** For each array of the copy, how many items were left out before its first. */
  private readonly offsets = new Map<unknown, number>();
  private room = SMALL_SIZE;

  constructor(whole: unknown, problem: SchemaIssue) {
    this.value = this.copy(whole, keysOf(problem));
  }

  /** All problems of the copy, located. It has a time limit, as the search follows every branch of a recursive union. */
  issuesBy(findAll: JsonCheck, isExcused?: (value: unknown) => boolean): SchemaIssue[] {
    return this.locate(withinTime(EXPLAIN_MS, () => findAll(this.value)) ?? [], isExcused);
  }

  /**
   * Turns issues of the copy into those of the whole value. Leaves out any that the shortening may have caused, such
   * as a missing field, and any about a value that `isExcused`.
   */
  locate(issues: readonly SchemaIssue[], isExcused?: (value: unknown) => boolean): SchemaIssue[] {
    return issues.flatMap((issue) => {
      let subject = this.value;
      let holder: unknown;
      const path = keysOf(issue).map((key) => {
        if (subject !== undefined) holder = subject;
        const offset = this.offsets.get(subject);
        subject = Object.hasOwn(Object(subject) as object, key) ? (subject as JsonObject)[key] : undefined;
        return offset ? String(Number(key) + offset) : key;
      });
      const isDoubtful = this.shortened.has(subject === undefined ? holder : subject);
      return isDoubtful || isExcused?.(subject) ? [] : [{ message: issue.message, path }];
    });
  }

  private copy(value: unknown, path: string[]): unknown {
    this.room--;
    if (!isContainer(value)) return value;
    const copy = Array.isArray(value) ? this.copyItems(value, path) : this.copyFields(value, path);
    if (Object.values(copy).some((member) => this.shortened.has(member))) this.shortened.add(copy);
    return copy;
  }

  private copyItems(items: unknown[], [step, ...rest]: string[]): unknown[] {
    const copy: unknown[] = [];
    const start = Number(step) > FEW_MEMBERS ? Number(step) : 0;
    for (let index = start; index < items.length && this.room > 0; index++)
      copy.push(this.copy(items[index], String(index) === step ? rest : []));
    this.offsets.set(copy, start);
    if (copy.length < items.length) this.shortened.add(copy);
    return copy;
  }

  private copyFields(fields: JsonObject, [step, ...rest]: string[]): JsonObject {
    const keys = Object.keys(fields);
    const entries: [string, unknown][] = [];
    if (step !== undefined && Object.hasOwn(fields, step))
      entries.push([step, this.copy(fields[step], rest)]);
    const start = keys.length > FEW_MEMBERS && entries.length > 0 ? keys.indexOf(step as string) : 0;
    for (const key of keys.slice(start, start + SMALL_SIZE)) {
      const mayBeTag = keys.length <= FEW_MEMBERS && !isContainer(fields[key]);
      if (key !== step && (this.room > 0 || mayBeTag)) entries.push([key, this.copy(fields[key], [])]);
    }
    const copy = Object.fromEntries(entries);
    if (entries.length < keys.length) this.shortened.add(copy);
    return copy;
  }
}

/** An instance of a class is not copied, since it would lose its getters. */
function isContainer(value: unknown): value is JsonObject | unknown[] {
  return Array.isArray(value) || isPlainObject(value);
}
