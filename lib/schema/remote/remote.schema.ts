import type { Options } from 'ajv';
import { messageOf } from '../../support/errors.js';
import { inTurn, withinTime } from '../../support/event-loop.js';
import { isObject, toJson } from '../../support/json.js';
import { sizeOf } from '../../support/size.js';
import { coerce, coerceFully } from '../coerce.js';
import { isLarge } from '../issues.js';
import loadAjvPackages from '../json/ajv-packages.cjs';
import { compileCheck, compileInSteps, type JsonCheck, looksBroken } from '../json/ajv.js';
import { REMOTE_PATTERNS } from '../json/patterns.js';
import { lenientSchema, portableSchema } from '../json/profiles.js';
import { parseWithoutNulls, withoutRefusedNulls, withoutUnlistedNulls } from '../refused-nulls.js';
import { listedInput, listedOutput, remoteSchemas } from '../schema.js';
import type { Direction, JsonSchema, Parsed, Schema, SchemaIssue } from '../schema.types.js';

/** How long one step may hold the event loop. */
const STEP_MS = 50;
/** One step compiles one definition, and each takes memory. */
const MAX_COMPILE_STEPS = 1000;
/** A small schema is quick to compile and to coerce by. Its limit is wide, so that a cold start does not run into it. */
const SMALL_SCHEMA = { size: 200, stepMs: 500 };
/** A larger schema is not searched for faults or costly keywords, since that search would hold the event loop. */
const MAX_SURVEYED_SIZE = 10_000;
/** Up to this product of a schema's size and a value's, a walk of both is too short to be worth a time limit. */
const SHORT_WALK = 100_000;
/** Coercion has to visit every value, and the server will not do it for us, so a large value gets more time. */
const COERCED_PER_MS = 1000;
/** A step that runs out of time adds `eachMs` to a penalty. While more than `mostMs` is left, no step runs. */
const PENALTY = { eachMs: 2000, mostMs: 5000 };
const TOO_SLOW = 'it takes too long';

/** The keywords that run a regular expression, or that can bring a schema to the same value again. */
const COSTLY = new Set(['pattern', 'patternProperties', 'format', '$ref', '$dynamicRef', '$recursiveRef']);

/** A large value gets the check that stops at its first problem. */
type Kind = 'findAll' | 'findFirst';

/** A schema that a remote server has listed. `warn` is told if a value has to go unchecked. */
export function remoteSchemaOf(
  json: JsonSchema,
  direction: Direction,
  warn: (reason: string) => void,
): Schema {
  const listed = direction === 'input' ? listedInput(json) : listedOutput(json);
  const remote = new RemoteSchema(json, direction, warn);
  // A value is checked as JSON, in which a `Date` is text.
  const schema: Schema = {
    json: listed,
    read: (value) => remote.read(value),
    parse: (value) => remote.parse(toJson(value)),
  };
  remoteSchemas[direction].set(listed, schema);
  return schema;
}

/**
 * A schema that a remote server has listed, and that may be costly by accident or by design. It is compiled on first
 * use, and every step that could take long has a time limit. A value that cannot be checked passes, since the
 * server checks its own input and answers for its own output.
 */
class RemoteSchema implements Schema {
  readonly isExact = true;
  private readonly size: number;
  /** It has no costly keyword, so a check takes at most its size for each value. */
  private readonly isPlain: boolean;
  private readonly checks: Partial<Record<Kind, Promise<JsonCheck | undefined>>> = {};
  private penaltyEndsAt = 0;

  /** Throws for an input schema that is plainly broken. `warn` is told once if a value goes unchecked. */
  constructor(
    readonly json: JsonSchema,
    private readonly direction: Direction,
    private warn?: (reason: string) => void,
  ) {
    this.size = sizeOf(json, SHORT_WALK);
    const isSurveyed = this.size <= MAX_SURVEYED_SIZE;
    this.isPlain = isSurveyed && !hasCostlyKey(json);
    // Not left to the first compile, whose time limit could stop `require` halfway.
    loadAjvPackages();
    // Only Ajv knows whether the fault is in a part that is used. An output schema just loses its broken parts.
    if (isSurveyed && direction === 'input' && looksBroken(json))
      this.withinLimit(this.preparingMs, () => compileCheck(this.schemaToCompile(), optionsFor('findAll')));
  }

  /** If there is no time to convert its texts, the value is left as it is, here and in `parse`. */
  read(given: unknown): Promise<unknown> {
    return this.walk(given, () => coerceFully(given, this.json)).catch(() => given);
  }

  async parse(given: unknown): Promise<Parsed> {
    let value = given;
    const check = async (next: unknown): Promise<Parsed> => {
      const issues = await this.issuesOf((value = next));
      if (!issues) throw new Error(TOO_SLOW);
      return issues.length > 0 ? { issues } : { value };
    };
    const remove: typeof withoutRefusedNulls = (refused, issues) =>
      this.walk(refused, () => withoutRefusedNulls(refused, issues, this));
    try {
      // If coercion runs out of time, the check is skipped too, since it would refuse the unconverted texts.
      const read =
        this.direction === 'input' ? await this.walk(given, () => coerce(given, this.json)) : given;
      const parsed = await check(read);
      if (!parsed.issues) return parsed;
      return (await parseWithoutNulls(read, parsed, { json: this.json, parse: check }, remove)).parsed;
    } catch (error) {
      // The schema does not compile, a pattern is too large, or references lead in a circle.
      this.warn?.(messageOf(error));
      this.warn = undefined;
    }
    return { value: await this.walk(value, () => withoutUnlistedNulls(value, this.json)).catch(() => value) };
  }

  /** What a value is checked by. For a result it is what a gateway lists, so that its clients agree. */
  private schemaToCompile(): JsonSchema {
    return this.direction === 'input' ? lenientSchema(this.json) : portableSchema(this.json, false);
  }

  /** Runs work that goes through a value and the schema together. Rejects if it runs out of time. */
  private async walk(value: unknown, work: () => unknown): Promise<unknown> {
    if (this.isShortWalk(value)) return work();
    const ms = this.preparingMs + sizeOf(value, Infinity) / COERCED_PER_MS;
    const done = await inTurn(() => this.withinLimit(ms, work));
    if (done === undefined) throw new Error(TOO_SLOW);
    return done;
  }

  private async issuesOf(value: unknown): Promise<SchemaIssue[] | undefined> {
    const kind = isLarge(value) ? 'findFirst' : 'findAll';
    const check = await (this.checks[kind] ??= this.compile(kind));
    if (!check) return undefined;
    if (this.isPlain && this.isShortWalk(value)) return check(value);
    return inTurn(() => this.withinLimit(STEP_MS, () => check(value)));
  }

  private isShortWalk(value: unknown): boolean {
    const limit = SHORT_WALK / this.size;
    return sizeOf(value, limit) <= limit;
  }

  private get preparingMs(): number {
    return this.size <= SMALL_SCHEMA.size ? SMALL_SCHEMA.stepMs : STEP_MS;
  }

  /** Tries twice, and again on the next call, since the compiler is much faster once it is warm. */
  private async compile(kind: Kind): Promise<JsonCheck | undefined> {
    const check = (await this.tryToCompile(kind)) ?? (await this.tryToCompile(kind));
    if (!check) this.checks[kind] = undefined;
    return check;
  }

  private async tryToCompile(kind: Kind): Promise<JsonCheck | undefined> {
    const json = await inTurn(() => this.withinLimit(this.preparingMs, () => this.schemaToCompile()));
    if (!json) return undefined;
    const steps = compileInSteps(json, optionsFor(kind));
    for (let count = 0; count < MAX_COMPILE_STEPS; count++) {
      let attempts = 0;
      // A generator that was stopped cannot go on, so `withinTime` must not try it again.
      const next = (): IteratorResult<undefined, JsonCheck> | undefined =>
        attempts++ === 0 ? steps.next() : undefined;
      const step = await inTurn(() => this.withinLimit(this.preparingMs, next));
      if (!step || step.done) return step?.value;
    }
    throw new Error(`it has more than ${MAX_COMPILE_STEPS} definitions`);
  }

  private withinLimit<Value>(ms: number, work: () => Value): Value | undefined {
    if (this.penaltyEndsAt - performance.now() > PENALTY.mostMs) return undefined;
    const value = withinTime(ms, work);
    if (value === undefined)
      this.penaltyEndsAt = Math.max(this.penaltyEndsAt, performance.now()) + PENALTY.eachMs;
    return value;
  }
}

/** Inlining would compile a definition once for each reference to it. */
function optionsFor(kind: Kind): Options {
  return { allErrors: kind === 'findAll', inlineRefs: false, code: { regExp: REMOTE_PATTERNS } };
}

/** Looks at every key, also in data and among field names, so that no layout of a schema can hide one. */
function hasCostlyKey(node: unknown): boolean {
  if (Array.isArray(node)) return node.some(hasCostlyKey);
  return isObject(node) && Object.keys(node).some((key) => COSTLY.has(key) || hasCostlyKey(node[key]));
}
