import { cached } from '../support/collections.js';
import { isObject, type JsonObject, nestsDeeperThan, parseJson } from '../support/json.js';
import { isLongInteger } from '../support/long-integers.js';
import { branchesOf, choicesOf, ownTypes, typeOf } from './json/walk.js';
import type { JsonSchema } from './schema.types.js';

/** The JSON Schemas that stand for `Date` and `bigint`, which JSON lacks. */
export const NATIVE_SCHEMAS = {
  date: { type: 'string', format: 'date-time' },
  bigint: { type: 'string', pattern: '^-?\\d+$' },
} as const;

type Native = keyof typeof NATIVE_SCHEMAS;

const ISO_DATE = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
/** After this many texts that look like JSON and are not, no more are parsed. Each one costs a thrown error. */
const MAX_BROKEN_TEXTS = 25;
/** `limits.maxDepth` does not see into a text, and a recursive schema would follow it until the stack overflows. */
const MAX_TEXT_DEPTH = 128;
const MAX_COERCERS = 10_000;
const natives = new WeakMap<JsonSchema, Native>();
const untouched = new WeakSet<JsonSchema>();
const coercers = new WeakMap<JsonSchema, Coercer>();
let brokenTexts = 0;
let mayHoldNull = false;

/** Notes that a node listed as a string stands for a `Date` or a `bigint`. */
export function markNative(node: JsonSchema, native: Native): JsonSchema {
  natives.set(node, native);
  return node;
}

/** Turns coercion off for a node, because the app's own code converts its value and needs it as it was sent. */
export function markUntouched(node: JsonSchema): void {
  untouched.add(node);
}

/** Converts text such as `"3"` where the schema takes no string and the meaning is plain. Never mutates the value. */
export function coerce(value: unknown, schema: JsonSchema): unknown {
  return readValue(value, schema).value;
}

/** Like `coerce`, until nothing is left to convert. A converted tag can tell how the other fields of a union are read. */
export function coerceFully(value: unknown, schema: JsonSchema): unknown {
  const read = coerce(value, schema);
  return Object.is(read, value) ? value : coerceFully(read, schema);
}

/** Like `coerce`. `mayHoldNull` is true if it has met a `null`, or an object that it did not look into. */
export function readValue(given: unknown, schema: JsonSchema): { value: unknown; mayHoldNull: boolean } {
  brokenTexts = 0;
  mayHoldNull = false;
  const value = coercerOf(schema).read(given);
  return { value, mayHoldNull };
}

/** The coercer of a whole document, which leads to those of its parts. */
export function coercerOf(schema: JsonSchema): Coercer {
  let coercer = coercers.get(schema);
  if (!coercer) coercers.set(schema, (coercer = new Coercer([schema], new CoercerPool(schema))));
  return coercer;
}

/** One coercer for each set of schemas. Otherwise a recursive schema would get one for each path in the input. */
class CoercerPool {
  private readonly ids = new Map<unknown, number>();
  private readonly coercers = new Map<string, Coercer>();

  constructor(readonly root: JsonSchema) {}

  /** Coercers that are made from now on must not be kept, so that callers cannot make the pool grow for ever. */
  get isFull(): boolean {
    return this.coercers.size >= MAX_COERCERS;
  }

  coercerOf(nodes: unknown[]): Coercer {
    const distinct = [...new Set(nodes)];
    if (this.isFull) return new Coercer(distinct, this);
    for (const node of distinct) if (!this.ids.has(node)) this.ids.set(node, this.ids.size);
    const key = distinct.map((node) => this.ids.get(node)).join();
    return cached(this.coercers, key, () => new Coercer(distinct, this));
  }
}

/** Coerces the value at one position in a document, where any of several schemas may apply. */
export class Coercer {
  readonly branches: JsonSchema[];
  /** The accepted types. `string` is among them only if any string is valid, and not just those in `choices`. */
  readonly types = new Set<string>();
  private readonly choices = new Set<unknown>();
  /** Cached coercers. Undeclared keys share one entry, so that a caller cannot make the map grow. */
  private readonly children = new Map<string | number, Coercer>();
  private readonly narrowed = new Map<string, Coercer>();
  /** For each branch, its fields that name their values. Left out where they cannot tell branches apart. */
  private readonly tags?: Tag[][];
  private open = false;

  constructor(
    nodes: unknown[],
    private readonly pool: CoercerPool,
  ) {
    this.branches = [...new Set(nodes.flatMap((node) => branchesOf(node, pool.root)))];
    const tags = this.branches.length > 1 ? this.branches.map(tagsOf) : [];
    if (tags.some((own) => own.length > 0)) this.tags = tags;
    for (const branch of this.branches) {
      const native = natives.get(branch);
      const types = native ? [native] : ownTypes(branch);
      if (!types || untouched.has(branch)) this.open = true;
      const choices = choicesOf(branch);
      for (const choice of choices ?? []) this.choices.add(choice);
      for (const type of types ?? [])
        if (type !== 'string' || !choices) this.types.add(type === 'integer' ? 'number' : type);
    }
  }

  read(given: unknown): unknown {
    const isOpaque = this.open || this.branches.length === 0;
    const value = isOpaque ? given : this.readScalar(given);
    if (typeof value !== 'object') return value;
    if (isOpaque || value === null) return ((mayHoldNull = true), value);
    const coercer = this.narrowedTo(value as JsonObject);
    return Array.isArray(value) ? coercer.readItems(value) : coercer.readFields(value as JsonObject);
  }

  /** In a tagged union, only the branches with the value's tag say how its other fields are read. */
  narrowedTo(value: JsonObject): Coercer {
    const { branches, tags } = this;
    if (!tags) return this;
    const fits = tags.map((own) => own.every((tag) => fitsTag(tag, value)));
    if (!fits.includes(true) || !fits.includes(false)) return this;
    const key = fits.join();
    const coercer =
      this.narrowed.get(key) ?? this.pool.coercerOf(branches.filter((_branch, index) => fits[index]));
    if (this.narrowed.size < branches.length && !this.pool.isFull) this.narrowed.set(key, coercer);
    return coercer;
  }

  private readItems(items: unknown[]): unknown[] {
    let copy: unknown[] | undefined;
    const restAt = this.branches.reduce((most, branch) => Math.max(most, tupleOf(branch)?.length ?? 0), 0);
    const rest = this.item(restAt);
    for (let index = 0; index < items.length; index++) {
      const item = (index < restAt ? this.item(index) : rest).read(items[index]);
      if (!Object.is(item, items[index])) (copy ??= [...items])[index] = item;
    }
    return copy ?? items;
  }

  private readFields(fields: JsonObject): JsonObject {
    let copy: JsonObject | undefined;
    for (const key of Object.keys(fields)) {
      const field = this.property(key).read(fields[key]);
      if (!Object.is(field, fields[key])) (copy ??= { ...fields })[key] = field;
    }
    return copy ?? fields;
  }

  private readScalar(value: unknown): unknown {
    const { types } = this;
    if (Number.isSafeInteger(value) && types.has('bigint') && !types.has('number'))
      return BigInt(value as number);
    if (typeof value === 'bigint' && !types.has('bigint') && !types.has('number'))
      return types.has('string') || this.choices.has(String(value)) ? String(value) : value;
    if (typeof value !== 'string' || types.has('string') || this.choices.has(value)) return value;
    if (types.has('bigint') && /^-?\d{1,1000}$/.test(value)) return BigInt(value);
    // As a number it would be rounded. A remote server gets its digits, and a handler of ours refuses it.
    if (types.has('number') && isLongInteger(value) && Number.isFinite(+value)) return BigInt(value);
    if (types.has('date') && isIsoDate(value)) return new Date(value);
    const parsed = readJsonText(value);
    const rounded =
      typeof parsed === 'number' && Math.abs(parsed) > Number.MAX_SAFE_INTEGER && String(parsed) !== value;
    return parsed !== undefined && types.has(typeOf(parsed)) && !rounded ? parsed : value;
  }

  property(key: string): Coercer {
    const known = this.children.get(key);
    if (known) return known;
    const own = ({ properties }: JsonSchema): unknown =>
      isObject(properties) && Object.hasOwn(properties, key) ? properties[key] : undefined;
    // A DTO's `Map` is listed with the pattern that every key matches.
    const rest = ({ patternProperties: patterns, additionalProperties }: JsonSchema): unknown =>
      patterns ? ((patterns as JsonSchema)['^'] ?? true) : additionalProperties;
    return this.child(this.branches.some(own) ? key : -1, (branch) => own(branch) ?? rest(branch));
  }

  item(index: number): Coercer {
    const own = (branch: JsonSchema): unknown => tupleOf(branch)?.[index];
    const rest = ({ items }: JsonSchema): unknown => (Array.isArray(items) ? undefined : items);
    return this.child(this.branches.some(own) ? index : -2, (branch) => own(branch) ?? rest(branch));
  }

  private child(slot: string | number, pick: (branch: JsonSchema) => unknown): Coercer {
    let child = this.children.get(slot);
    if (child) return child;
    child = this.pool.coercerOf(this.branches.map(pick).filter((node) => node !== undefined));
    if (!this.pool.isFull) this.children.set(slot, child);
    return child;
  }
}

function tupleOf({ prefixItems, items }: JsonSchema): unknown[] | undefined {
  return Array.isArray(prefixItems) ? prefixItems : Array.isArray(items) ? items : undefined;
}

function readJsonText(text: string): unknown {
  if (!/^\s*[[{"]/.test(text)) return parseJson(text);
  const parsed = brokenTexts < MAX_BROKEN_TEXTS ? parseJson(text) : undefined;
  if (parsed === undefined) brokenTexts++;
  return nestsDeeperThan(parsed, MAX_TEXT_DEPTH) ? undefined : parsed;
}

/** `new Date` would roll 30 February over into March, and read a time without a zone as local. */
function isIsoDate(text: string): boolean {
  const day = ISO_DATE.exec(text)?.[1];
  return day !== undefined && !Number.isNaN(Date.parse(text)) && new Date(day).toISOString().startsWith(day);
}

/** A field that names its values, and so can tell which branch of a union a value belongs to. */
interface Tag {
  readonly name: string;
  readonly values: ReadonlySet<unknown>;
}

/** A missing value rules out only a `const` tag, since an `enum` field may just be optional. */
function tagsOf({ properties }: JsonSchema): Tag[] {
  return Object.entries(isObject(properties) ? properties : {}).flatMap(([name, field]) => {
    const choices = isObject(field) && choicesOf(field);
    if (!choices) return [];
    return [{ name, values: new Set(field.const === undefined ? [...choices, undefined] : choices) }];
  });
}

/** A `null` may stand for a missing value. */
function fitsTag({ name, values }: Tag, value: JsonObject): boolean {
  return values.has(value[name]) || (value[name] === null && values.has(undefined));
}
