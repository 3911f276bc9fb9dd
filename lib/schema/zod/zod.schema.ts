import { z } from 'zod';
import { cached } from '../../support/collections.js';
import { assertInternal } from '../../support/errors.js';
import { isObject } from '../../support/json.js';
import { markNative, NATIVE_SCHEMAS } from '../coerce.js';
import { isLarge, MAX_COLLECTED_ISSUES } from '../issues.js';
import { moveRefs } from '../json/refs.js';
import { forEachSchema, keywordSet, resolve } from '../json/walk.js';
import type { Direction, JsonSchema, Schema, SchemaIssue } from '../schema.types.js';
import { fitToOutput, openIntersections } from './output-listing.js';

const NOT_JSON = keywordSet('map set symbol function custom transform nan file promise');
const NO_DATE = 'Invalid input: expected date, received string';
const DATE_HELP = 'expected a date such as 2030-01-31, or a time with its zone such as 2030-01-31T09:00:00Z';
// Zod copies the document after `override`, so a node is marked with a key first.
const MARK = 'x-native-type';

// Zod documents `_zod.def` for libraries, but not these two. Without them, every field would read as required.
const { optin, optout } = z.optional(z.string())._zod;
assertInternal(optin !== undefined && optout === 'optional', 'zod', '_zod.optin and _zod.optout');

/** Whether a value is a schema of Zod 4, or of Zod Mini. */
export function isZod4(source: unknown): source is z.core.$ZodType {
  return isObject(source) && '_zod' in source;
}

/** The schema of a DTO class that nestjs-zod has made. */
export function zodSchemaIn(type: unknown): unknown {
  return typeof type === 'function' && 'isZodDto' in type && 'schema' in type ? type.schema : undefined;
}

/** The schema of a Zod 4 type. Throws for one that JSON Schema cannot describe. */
export function zodSchema(source: z.core.$ZodType, direction: Direction): Schema {
  if (direction === 'output' && source._zod.optout === 'optional') {
    throw new Error('it is optional, and clients want a value for every call. Use .nullable() instead.');
  }
  return {
    json: toJsonSchema(source, direction),
    optional: source._zod.optin !== undefined,
    // Not `~standard.validate`: it tries synchronously first, so it runs an async check twice and drops one promise.
    parse: async (value) => {
      const outcome = await z.safeParseAsync(isLarge(value) ? withIssueLimit(source) : source, value);
      if (outcome.success) return { value: outcome.data };
      const issues: SchemaIssue[] = [];
      collectIssues(outcome.error.issues, { path: [], message: '' }, issues);
      return { issues };
    },
  };
}

/**
 * The output schema of a nestjs-zod DTO with `codec: true`. It takes a value as the app holds it, and gives its encoded
 * form. A route has encoded its result already, so that form is taken too.
 */
export function encodingSchema(source: z.core.$ZodType): Schema {
  const decoding = zodSchema(source, 'input');
  return {
    json: decoding.json,
    async parse(value) {
      const encoded = await z.safeEncodeAsync(source, value);
      if (encoded.success) return { value: encoded.data };
      const decoded = await decoding.parse(value);
      return decoded.issues
        ? { issues: encoded.error.issues }
        : { value: await z.encodeAsync(source, decoded.value) };
    },
  };
}

function toJsonSchema(source: z.core.$ZodType, io: Direction): JsonSchema {
  const options: z.core.ToJSONSchemaParams = {
    io,
    unrepresentable: 'any',
    override: ({ zodSchema: node, jsonSchema: target, path }) => {
      const { type } = node._zod.def;
      // Before Zod 4.2, only the copy of Zod that made a schema has its description.
      if ('description' in node && typeof node.description === 'string')
        target.description ??= node.description;
      if (io === 'output') fitToOutput(node, target);
      if (type === 'date' || type === 'bigint') Object.assign(target, NATIVE_SCHEMAS[type], { [MARK]: type });
      else if (NOT_JSON.has(type) && !target.type) throw unlistable(type, path);
    },
  };
  // The app may have another copy of Zod than we do, and one version's converter loses keywords of another's schemas.
  const own =
    source._zod.version === z.core.version
      ? undefined
      : (source as Partial<z.ZodType>).toJSONSchema?.(options);
  const json = withRootInPlace({ ...(own ?? z.toJSONSchema(source, options)) });
  // The default dialect of MCP, and a validator for draft-07 refuses a schema that names it.
  delete json.$schema;
  if (io === 'output') openIntersections(json);
  forEachSchema(json, (node) => {
    if (node[MARK]) markNative(node, node[MARK] as 'date' | 'bigint');
    delete node[MARK];
  });
  return json;
}

/** Zod writes a schema that has an `id` as a `$ref` to its definition. Hosts look for a tool's fields at the top. */
function withRootInPlace(json: JsonSchema): JsonSchema {
  const { $ref, $defs, ...own } = json;
  const target = typeof $ref === 'string' && resolve($ref, json);
  if (!isObject(target) || !isObject($defs)) return json;
  const others = Object.entries($defs).filter(([, definition]) => definition !== target);
  const root = { ...target, ...own, ...(others.length > 0 && { $defs: Object.fromEntries(others) }) };
  moveRefs(root, (reference) => (reference === $ref ? '#' : reference));
  return withRootInPlace(root);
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

type ZodType = z.core.$ZodType;
type Payload = z.core.ParsePayload;

/** The members of a definition that hold one schema, or a list of them. */
const PART_NAMES = keywordSet(
  'element items rest catchall keyType valueType options left right innerType in out',
);

/** One schema at work on one value. */
interface Run {
  readonly payload: Payload;
  /** The problems of its members so far. A failed union counts for all those in its branches. */
  problems: number;
  isStopped?: boolean;
}

const limited = new WeakMap<ZodType, ZodType>();
/** The innermost run on the stack. */
let current: Run | undefined;

/**
 * A copy of a schema with the same verdicts and values, in which an array or object skips its remaining members once
 * it has many problems. Zod itself collects them all, until the heap or the stack runs out.
 */
function withIssueLimit(schema: ZodType): ZodType {
  return cached(limited, schema, wrapperOf);
}

function wrapperOf(schema: ZodType): ZodType {
  // Copied on first use, since a recursive schema leads back to itself.
  let copy: ZodType | undefined;
  const run: ZodType['_zod']['run'] = (payload, context) =>
    runWithLimit((copy ??= withLimitedParts(schema)), payload, context);
  const _zod: unknown = Object.create(schema._zod, { run: { value: run } });
  return Object.create(schema, { _zod: { value: _zod } }) as ZodType;
}

function withLimitedParts(schema: ZodType): ZodType {
  const def = schema._zod.def as unknown as Record<string, ZodType | ZodType[] | undefined>;
  if (schema._zod.def.type === 'lazy') {
    const inner = withIssueLimit((schema as z.core.$ZodLazy)._zod.innerType);
    const { type, checks, error } = schema._zod.def;
    return z.core.clone(schema, { type, checks, error, getter: () => inner } as z.core.$ZodTypeDef);
  }
  const parts: Record<string, unknown> = {};
  for (const name of PART_NAMES) {
    const part = def[name];
    if (Array.isArray(part)) parts[name] = part.map(withIssueLimit);
    else if (part?._zod) parts[name] = withIssueLimit(part);
  }
  if (schema._zod.def.type === 'object') {
    const shape = { ...(schema as z.core.$ZodObject)._zod.def.shape };
    for (const [name, field] of Object.entries(shape)) shape[name] = withIssueLimit(field);
    parts.shape = shape;
  }
  if (Object.keys(parts).length === 0) return schema;
  // By descriptors, since a default value is a getter that makes a new one each time.
  const members = { ...Object.getOwnPropertyDescriptors(def), ...Object.getOwnPropertyDescriptors(parts) };
  return z.core.clone(schema, Object.defineProperties({}, members) as z.core.$ZodTypeDef);
}

function runWithLimit(
  schema: ZodType,
  payload: Payload,
  context: z.core.ParseContextInternal,
): Payload | Promise<Payload> {
  const parent = current;
  // A union or a `catch` has no issues of its own while it tries its parts, and so is never stopped.
  if (parent && parent.problems >= MAX_COLLECTED_ISSUES && parent.payload.issues.length > 0) {
    if (!parent.isStopped) markUnfinished(parent.payload);
    parent.isStopped = true;
    return payload;
  }
  const run: Run = (current = { payload, problems: 0 });
  try {
    const result = schema._zod.run(payload, context);
    if (result instanceof Promise) return result.then(withFewIssues);
    if (parent && result.issues.length > 0) parent.problems += Math.max(run.problems, result.issues.length);
    return withFewIssues(result);
  } finally {
    current = parent;
  }
}

/** Async checks have all started before the first one fails, and one refinement may add any number of issues. */
function withFewIssues(payload: Payload): Payload {
  if (payload.issues.length > 2 * MAX_COLLECTED_ISSUES) {
    payload.issues.length = MAX_COLLECTED_ISSUES;
    markUnfinished(payload);
  }
  return payload;
}

/** An issue that aborts, so that no refinement or transform gets members that were not checked. */
function markUnfinished({ issues, value }: Payload): void {
  issues.push({ code: 'custom', message: 'has more problems', input: value, continue: false });
}
