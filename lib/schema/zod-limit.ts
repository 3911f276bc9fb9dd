import { z } from 'zod';
import { MAX_COLLECTED_ISSUES } from './schema-issues.js';

type ZodType = z.core.$ZodType;
type Payload = z.core.ParsePayload;

/** The members of a definition that hold one schema, or a list of them. */
const PART_NAMES = 'element items rest catchall keyType valueType options left right innerType in out'.split(
  ' ',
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
export function withIssueLimit(schema: ZodType): ZodType {
  let standIn = limited.get(schema);
  if (standIn) return standIn;
  // Copied on first use, since a recursive schema leads back to itself.
  let copy: ZodType | undefined;
  const run: ZodType['_zod']['run'] = (payload, context) =>
    runWithLimit((copy ??= withLimitedParts(schema)), payload, context);
  const _zod: unknown = Object.create(schema._zod, { run: { value: run } });
  standIn = Object.create(schema, { _zod: { value: _zod } }) as ZodType;
  limited.set(schema, standIn);
  return standIn;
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
