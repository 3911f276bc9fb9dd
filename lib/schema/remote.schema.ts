import { messageOf } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { withinTime } from '../support/time-limit.js';
import { inTurn } from '../support/turns.js';
import { coerce } from './coerce.js';
import { compileCheck, type JsonCheck } from './json-check.js';
import { typesOf } from './json-schema-tree.js';
import { surveySchema } from './schema-survey.js';
import type { Direction, JsonSchema, Parsed, Schema } from './schema.types.js';
import { isLarge, sizeOf } from './value-size.js';

/** How long one step may hold the event loop. */
const STEP_MS = 60;
/** A small schema compiles in milliseconds. Its limit is wide, so that a cold start does not cost it its check. */
const SMALL_SCHEMA = { size: 200, compileMs: 500 };
/** Up to this product of a schema's size and a value's, a walk of both is too short to be worth a time limit. */
const SHORT_WALK = 100_000;
/** Coercion has to visit every value, and nobody else will do it, so a large value gets more time. */
const COERCED_PER_MS = 2000;
/** Each step that runs out of time is paid off in `eachMs`. While more than `mostMs` is owed, nothing is tried. */
const DEBT = { eachMs: 2000, mostMs: 5000 };

/**
 * A schema that a remote server has listed, and that may be costly by accident or by design. It is compiled on first
 * use, and every step that could take long has a time limit. A value that cannot be checked passes, since the
 * server checks its own input and answers for its own output.
 */
export class RemoteSchema implements Schema {
  private readonly size: number;
  private readonly isPlain: boolean;
  /** The check that finds all problems, and the one for large values, which stops at the first. */
  private findAll?: JsonCheck;
  private findFirst?: JsonCheck;
  private isBroken = false;
  private paidOffAt = 0;

  /** Throws for a schema that is plainly broken. `warn` is told once if a value goes unchecked. */
  constructor(
    readonly json: JsonSchema,
    private readonly direction: Direction,
    private warn?: (reason: string) => void,
  ) {
    const { isPlain, looksBroken } = surveySchema(json);
    this.size = sizeOf(json, SHORT_WALK);
    this.isPlain = isPlain;
    // Only the compiler knows whether the fault is in a part that counts.
    if (looksBroken) this.compile('findAll');
  }

  async parse(given: unknown): Promise<Parsed> {
    let value = given;
    try {
      if (this.direction === 'input') value = await this.read(given);
      const kind = isLarge(value) ? 'findFirst' : 'findAll';
      const check = this[kind] ?? (await inTurn(() => this.compileOnce(kind)));
      if (!check) return { value };
      const issues =
        this.isPlain && this.isShortWalk(value)
          ? check(value)
          : await inTurn(() => this.limited(STEP_MS, () => check(value)));
      if (issues?.length) return { issues };
    } catch (error) {
      // The schema does not compile, or its references lead in a circle until the stack overflows.
      this.skip(messageOf(error));
    }
    return { value };
  }

  private read(given: unknown): unknown {
    const read = (): unknown => coerce(withoutNeedlessNulls(given, this.json), this.json);
    if (this.isShortWalk(given)) return read();
    const ms = STEP_MS + sizeOf(given, Infinity) / COERCED_PER_MS;
    return inTurn(() => this.limited(ms, read) ?? given);
  }

  private isShortWalk(value: unknown): boolean {
    const limit = SHORT_WALK / this.size;
    return sizeOf(value, limit) <= limit;
  }

  private compileOnce(kind: 'findAll' | 'findFirst'): JsonCheck | undefined {
    if (this.isBroken) return undefined;
    try {
      return this[kind] ?? this.compile(kind);
    } catch (error) {
      this.isBroken = kind === 'findAll';
      throw error;
    }
  }

  private compile(kind: 'findAll' | 'findFirst'): JsonCheck | undefined {
    const ms = this.size <= SMALL_SCHEMA.size ? SMALL_SCHEMA.compileMs : STEP_MS;
    // Inlining would compile a definition once for each reference to it.
    const options = { allErrors: kind === 'findAll', inlineRefs: false };
    return (this[kind] = this.limited(ms, () => compileCheck(this.json, options)));
  }

  private limited<Value>(ms: number, work: () => Value): Value | undefined {
    if (this.paidOffAt - performance.now() > DEBT.mostMs) return undefined;
    const value = withinTime(ms, work);
    if (value !== undefined) return value;
    this.paidOffAt = Math.max(this.paidOffAt, performance.now()) + DEBT.eachMs;
    this.skip(`the check took more than ${Math.round(ms)} ms`);
    return undefined;
  }

  private skip(reason: string): void {
    this.warn?.(reason);
    this.warn = undefined;
  }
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
