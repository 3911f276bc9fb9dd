import type { Options } from 'ajv';
import { messageOf } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { withinTime } from '../support/time-limit.js';
import { inTurn } from '../support/turns.js';
import { coerce } from './coerce.js';
import { compileCheck, compileInSteps, type JsonCheck } from './json-check.js';
import { typesOf } from './json-schema-tree.js';
import { REMOTE_PATTERNS } from './patterns.js';
import { surveySchema } from './schema-survey.js';
import type { Direction, JsonSchema, Parsed, Schema, SchemaIssue } from './schema.types.js';
import { isLarge, sizeOf } from './value-size.js';

/** How long one step may hold the event loop. */
const STEP_MS = 50;
/** One step compiles one definition, and each takes memory. */
const MAX_COMPILE_STEPS = 1000;
/** A small schema is quick to compile and to coerce by. Its limit is wide, so that a cold start does not run into it. */
const SMALL_SCHEMA = { size: 200, stepMs: 500 };
/** A larger schema is listed unseen, since the survey itself would hold the event loop. */
const MAX_SURVEYED_SIZE = 10_000;
/** Up to this product of a schema's size and a value's, a walk of both is too short to be worth a time limit. */
const SHORT_WALK = 100_000;
/** Coercion has to visit every value, and nobody else will do it, so a large value gets more time. */
const COERCED_PER_MS = 1000;
/** Each step that runs out of time is paid off in `eachMs`. While more than `mostMs` is owed, nothing is tried. */
const DEBT = { eachMs: 2000, mostMs: 5000 };

/** A large value gets the check that stops at its first problem. */
type Kind = 'findAll' | 'findFirst';

/**
 * A schema that a remote server has listed, and that may be costly by accident or by design. It is compiled on first
 * use, and every step that could take long has a time limit. A value that cannot be checked passes, since the
 * server checks its own input and answers for its own output.
 */
export class RemoteSchema implements Schema {
  private readonly size: number;
  private readonly isPlain: boolean;
  private readonly checks: Partial<Record<Kind, Promise<JsonCheck | undefined>>> = {};
  private paidOffAt = 0;

  /** Throws for a schema that is plainly broken. `warn` is told once if a value goes unchecked. */
  constructor(
    readonly json: JsonSchema,
    private readonly direction: Direction,
    private warn?: (reason: string) => void,
  ) {
    this.size = sizeOf(json, SHORT_WALK);
    const survey = this.size <= MAX_SURVEYED_SIZE ? surveySchema(json) : undefined;
    this.isPlain = survey?.isPlain ?? false;
    // Only the compiler knows whether the fault is in a part that counts.
    if (survey?.looksBroken) this.limited(this.preparingMs, () => compileCheck(json, optionsFor('findAll')));
  }

  async parse(given: unknown): Promise<Parsed> {
    let value = given;
    try {
      const read = this.direction === 'input' ? await this.read(given) : given;
      // If there was no time to convert its texts, a check would refuse them.
      const issues = read === undefined ? undefined : await this.issuesOf((value = read));
      if (issues?.length) return { issues };
      if (!issues) this.skip('it takes too long');
    } catch (error) {
      // The schema does not compile, a pattern is too large, or references lead in a circle.
      this.skip(messageOf(error));
    }
    return { value };
  }

  private read(given: unknown): unknown {
    const read = (): unknown => coerce(withoutNeedlessNulls(given, this.json), this.json);
    if (this.isShortWalk(given)) return read();
    const ms = this.preparingMs + sizeOf(given, Infinity) / COERCED_PER_MS;
    return inTurn(() => this.limited(ms, read));
  }

  private async issuesOf(value: unknown): Promise<SchemaIssue[] | undefined> {
    const kind = isLarge(value) ? 'findFirst' : 'findAll';
    const check = await (this.checks[kind] ??= this.compile(kind));
    if (!check) return undefined;
    if (this.isPlain && this.isShortWalk(value)) return check(value);
    return inTurn(() => this.limited(STEP_MS, () => check(value)));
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
    const steps = compileInSteps(this.json, optionsFor(kind));
    for (let count = 0; count < MAX_COMPILE_STEPS; count++) {
      let attempts = 0;
      // A generator that was stopped cannot go on, so `withinTime` must not try it again.
      const next = (): IteratorResult<undefined, JsonCheck> | undefined =>
        attempts++ === 0 ? steps.next() : undefined;
      const step = await inTurn(() => this.limited(this.preparingMs, next));
      if (!step || step.done) return step?.value;
    }
    throw new Error(`it has more than ${MAX_COMPILE_STEPS} definitions`);
  }

  private limited<Value>(ms: number, work: () => Value): Value | undefined {
    if (this.paidOffAt - performance.now() > DEBT.mostMs) return undefined;
    const value = withinTime(ms, work);
    if (value !== undefined) return value;
    this.paidOffAt = Math.max(this.paidOffAt, performance.now()) + DEBT.eachMs;
    return undefined;
  }

  private skip(reason: string): void {
    this.warn?.(reason);
    this.warn = undefined;
  }
}

/** Inlining would compile a definition once for each reference to it. */
function optionsFor(kind: Kind): Options {
  return { allErrors: kind === 'findAll', inlineRefs: false, code: { regExp: REMOTE_PATTERNS } };
}

/** Models send `null` for a field that they mean to leave out. Where the schema takes none, that is the one reading. */
function withoutNeedlessNulls(args: unknown, schema: JsonSchema): unknown {
  const { properties } = schema;
  if (!isObject(args) || !isObject(properties)) return args;
  for (const name in args) {
    if (args[name] === null && typesOf(properties[name], schema)?.has('null') === false) delete args[name];
  }
  return args;
}
