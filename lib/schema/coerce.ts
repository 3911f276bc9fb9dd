import { isObject, type JsonObject, parseJson } from '../support/json.js';
import { branchesOf, choicesOf, ownTypes, typeOf } from './json-schema-tree.js';
import type { JsonSchema } from './schema.types.js';

/** The JSON Schemas that stand for `Date` and `bigint`, which JSON lacks. */
export const NATIVE_SCHEMAS = {
  date: { type: 'string', format: 'date-time' },
  bigint: { type: 'string', pattern: '^-?\\d+$' },
} as const;

type Native = keyof typeof NATIVE_SCHEMAS;

const ISO_DATE = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
const natives = new WeakMap<JsonSchema, Native>();
const untouched = new WeakSet<JsonSchema>();
const readers = new WeakMap<JsonSchema, Reader>();

/** Notes that a node listed as a string stands for a `Date` or a `bigint`. */
export function markNative(node: JsonSchema, native: Native): JsonSchema {
  natives.set(node, native);
  return node;
}

/** Turns coercion off for a node, because the app's own code converts its value and needs it as it was sent. */
export function markUntouched(node: JsonSchema): void {
  untouched.add(node);
}

/**
 * Converts strings to the type that the schema wants, such as `"3"` to 3, where the schema accepts no string and
 * the conversion is unambiguous. Anything else is left for validation to refuse. Never mutates the value.
 */
export function coerce(value: unknown, schema: JsonSchema): unknown {
  let reader = readers.get(schema);
  if (!reader) readers.set(schema, (reader = new Reader([schema], schema)));
  return reader.read(value);
}

/** Coerces the value at one position in a document, where any of several schemas may apply. */
class Reader {
  private readonly branches: JsonSchema[];
  /**
   * The accepted types. Includes `string` only if any string is valid: `enum` and `const` values are in `choices`.
   */
  private readonly types = new Set<string>();
  private readonly choices = new Set<unknown>();
  /** Cached readers. Undeclared keys share one entry, so that a caller cannot make the map grow. */
  private readonly children = new Map<string | number, Reader>();
  private readonly narrowed = new Map<string, Reader>();
  private open = false;

  constructor(
    nodes: unknown[],
    private readonly root: JsonSchema,
  ) {
    this.branches = nodes.flatMap((node) => branchesOf(node, root));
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
    if (this.open || this.branches.length === 0) return given;
    const value = this.readScalar(given);
    if (typeof value !== 'object' || value === null) return value;
    return this.narrowedTo(value as JsonObject).readMembers(value);
  }

  /** In a tagged union, only the branches with the value's tag say how its other fields are read. */
  private narrowedTo(value: JsonObject): Reader {
    const { branches } = this;
    if (branches.length === 1) return this;
    const fits = branches.map(({ properties }) =>
      Object.entries(isObject(properties) ? properties : {}).every(
        ([key, field]) => !isObject(field) || fitsTag(field, value[key]),
      ),
    );
    if (!fits.includes(true) || !fits.includes(false)) return this;
    const key = fits.join();
    const reader =
      this.narrowed.get(key) ??
      new Reader(
        branches.filter((_branch, index) => fits[index]),
        this.root,
      );
    if (this.narrowed.size < branches.length) this.narrowed.set(key, reader);
    return reader;
  }

  private readMembers(value: object): unknown {
    const source = value as Record<string, unknown>;
    let copy: Record<string, unknown> | undefined;
    for (const key of Object.keys(source)) {
      const item = (Array.isArray(value) ? this.item(Number(key)) : this.property(key)).read(source[key]);
      if (Object.is(item, source[key])) continue;
      copy ??= (Array.isArray(value) ? [...value] : { ...source }) as Record<string, unknown>;
      copy[key] = item;
    }
    return copy ?? value;
  }

  private readScalar(value: unknown): unknown {
    const { types } = this;
    if (Number.isSafeInteger(value) && types.has('bigint') && !types.has('number'))
      return BigInt(value as number);
    if (typeof value !== 'string' || types.has('string') || this.choices.has(value)) return value;
    if (types.has('bigint') && /^-?\d{1,1000}$/.test(value)) return BigInt(value);
    if (types.has('date') && isIsoDate(value)) return new Date(value);
    const parsed = parseJson(value);
    const rounded = typeof parsed === 'number' && Math.abs(parsed) > Number.MAX_SAFE_INTEGER;
    return parsed !== undefined && types.has(typeOf(parsed)) && !rounded ? parsed : value;
  }

  private property(key: string): Reader {
    const known = this.children.get(key);
    if (known) return known;
    const own = ({ properties }: JsonSchema): unknown =>
      isObject(properties) && Object.hasOwn(properties, key) ? properties[key] : undefined;
    const rest = (branch: JsonSchema): unknown =>
      branch.patternProperties ? true : branch.additionalProperties;
    return this.child(this.branches.some(own) ? key : -1, (branch) => own(branch) ?? rest(branch));
  }

  private item(index: number): Reader {
    const own = ({ prefixItems, items }: JsonSchema): unknown =>
      ([prefixItems, items].find(Array.isArray) as unknown[] | undefined)?.[index];
    const rest = ({ items }: JsonSchema): unknown => (Array.isArray(items) ? undefined : items);
    return this.child(this.branches.some(own) ? index : -2, (branch) => own(branch) ?? rest(branch));
  }

  private child(slot: string | number, pick: (branch: JsonSchema) => unknown): Reader {
    let child = this.children.get(slot);
    if (child) return child;
    const nodes = this.branches.map(pick).filter((node) => node !== undefined);
    // Readers of a `$ref` node are shared. Otherwise a recursive schema would create one for each level of the
    // input.
    const only = nodes.length === 1 && isObject(nodes[0]) && nodes[0].$ref ? nodes[0] : undefined;
    child = (only && readers.get(only)) ?? new Reader(nodes, this.root);
    if (only) readers.set(only, child);
    this.children.set(slot, child);
    return child;
  }
}

/**
 * Whether a field's value fits a union branch. A missing value rules out only a `const` tag, since an `enum` field
 * may just be optional.
 */
function fitsTag(field: JsonSchema, value: unknown): boolean {
  return (value === undefined && field.const === undefined) || (choicesOf(field)?.includes(value) ?? true);
}

/** `new Date` would roll 30 February over into March, and read a time without a zone as local. */
function isIsoDate(text: string): boolean {
  const day = ISO_DATE.exec(text)?.[1];
  return day !== undefined && !Number.isNaN(Date.parse(text)) && new Date(day).toISOString().startsWith(day);
}
