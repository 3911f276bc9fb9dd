import { portableSchema } from '../../schema/json/profiles.js';
import { isEmpty } from '../../schema/json/rewrite.js';
import { choicesOf, keywordSet, resolve } from '../../schema/json/walk.js';
import type { Direction, JsonSchema } from '../../schema/schema.types.js';
import { cached } from '../../support/collections.js';
import { isObject, withoutUndefined } from '../../support/json.js';

const SCALARS = ['string', 'number', 'integer', 'boolean', 'null'];
const OWN_KEYWORDS = keywordSet('properties required additionalProperties items prefixItems enum const');

/**
 * Rewrites a remote's schema into those that the type generator gets, by the name of each type. The generator
 * would read the files and URLs that a `$ref` names, and copy a `tsType` into the code. So each is built anew from
 * the few keywords that make a type, and a reference becomes the name of another type.
 */
export function typeShapesOf(
  schema: JsonSchema,
  name: string,
  direction: Direction,
): Map<string, JsonSchema> {
  const shapes = new TypeShapes(portableSchema(schema, false), name, direction);
  const byName = new Map<string, JsonSchema>();
  // Making a shape may add to `names`, which this loop then reaches.
  for (const [node, typeName] of shapes.names) byName.set(typeName, shapes.shapeOf(node));
  return byName;
}

/** Text that stays inside a block comment, and reads the same in every editor. */
export function commentText(text: unknown): string | undefined {
  if (typeof text !== 'string') return undefined;
  const lines = text
    .split(/\r\n|[\r\n\u2028\u2029]/)
    .map((line) => line.replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, ' ').trimEnd());
  return lines.join('\n').trim().replaceAll('*/', '*\\/') || undefined;
}

class TypeShapes {
  /** The root, and whatever a reference has led to. */
  readonly names = new Map<unknown, string>();

  constructor(
    private readonly root: JsonSchema,
    private readonly rootName: string,
    private readonly direction: Direction,
  ) {
    this.names.set(root, rootName);
  }

  /** `outerType` is that of the schema of which `node` is a branch. */
  shapeOf(node: unknown, outerType?: unknown): JsonSchema {
    if (!isObject(node)) return { tsType: node === false ? 'never' : 'unknown' };
    const type = node.type ?? outerType;
    const branches = (list: unknown): JsonSchema[] =>
      Array.isArray(list) ? list.map((branch) => this.shapeOf(branch, type)) : [];
    const parts: JsonSchema[] = [
      ...(typeof node.$ref === 'string' ? [{ tsType: this.nameOf(node.$ref) }] : []),
      ...branches(node.allOf),
      ...[node.anyOf, node.oneOf].flatMap((list) => (list ? [joined('anyOf', branches(list))] : [])),
    ];
    if (parts.length === 0 || Object.keys(node).some((keyword) => OWN_KEYWORDS.has(keyword)))
      parts.unshift(this.ownShapeOf(node, type, parts.length === 0));
    const shape = joined('allOf', parts);
    return withoutUndefined({
      ...shape,
      description: commentText(node.description) ?? shape.description,
      deprecated: node.deprecated === true || undefined,
    });
  }

  private ownShapeOf(node: JsonSchema, type: unknown, isWhole: boolean): JsonSchema {
    const choices = choicesOf(node);
    if (choices?.every((choice) => choice === null || typeof choice !== 'object'))
      return choices.length > 0 ? { enum: choices } : { tsType: 'never' };
    const implied =
      node.properties || node.required ? 'object' : node.items || node.prefixItems ? 'array' : 'any';
    const shapes = [...new Set([type ?? implied].flat())].map((kind) => {
      if (kind === 'object') return this.objectShapeOf(node, isWhole);
      if (kind === 'array') return this.arrayShapeOf(node);
      return SCALARS.includes(kind as string) ? { type: kind } : { tsType: 'unknown' };
    });
    return joined('anyOf', shapes);
  }

  /** An object that names its fields takes no others unless it says so, or a misspelt one would compile. */
  private objectShapeOf(node: JsonSchema, isWhole: boolean): JsonSchema {
    const required = Array.isArray(node.required) ? (node.required as string[]) : [];
    const fields = new Map<string, unknown>(Object.entries(node.properties ?? {}));
    const takesNothing =
      isWhole &&
      (node.additionalProperties === false ||
        (node === this.root && this.direction === 'input' && 'properties' in node));
    const isOpen =
      Boolean(node.additionalProperties || node.patternProperties) || (fields.size === 0 && !takesNothing);
    for (const name of required) if (!fields.has(name)) fields.set(name, true);
    if (fields.size === 0 && !isOpen) return { tsType: 'Record<string, never>' };

    // Only an index signature of `any` takes a value whose type is an interface.
    const anyValue = { tsType: this.direction === 'input' ? 'any' : 'unknown' };
    const { additionalProperties: rest } = node;
    const isTypedMap = fields.size === 0 && !node.patternProperties && isObject(rest) && !isEmpty(rest);
    const others = isTypedMap ? this.shapeOf(rest) : anyValue;
    const properties = Object.fromEntries([...fields].map(([name, field]) => [name, this.shapeOf(field)]));
    return { type: 'object', properties, required, additionalProperties: isOpen && others };
  }

  /** Only the required items form the tuple. For optional ones, the generator would spell out every length. */
  private arrayShapeOf({ prefixItems, items = true, minItems }: JsonSchema): JsonSchema {
    const first = Array.isArray(prefixItems) ? prefixItems.map((item) => this.shapeOf(item)) : [];
    const later = first.splice(typeof minItems === 'number' ? minItems : 0);
    if (items !== false) later.push(this.shapeOf(items));
    if (first.length === 0) return { type: 'array', items: joined('anyOf', later) };
    return {
      type: 'array',
      items: first,
      minItems: first.length,
      additionalItems: later.length > 0 && joined('anyOf', later),
    };
  }

  /** `portableSchema` has left only pointers into the schema itself. */
  private nameOf(reference: string): string {
    const target = resolve(decodeURIComponent(reference), this.root);
    return cached(this.names, target, () => `${this.rootName}Part${this.names.size}`);
  }
}

function joined(keyword: 'allOf' | 'anyOf', shapes: JsonSchema[]): JsonSchema {
  return shapes.length > 1 ? { [keyword]: shapes } : (shapes[0] ?? { tsType: 'never' });
}
