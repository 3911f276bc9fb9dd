import { toJson } from '../support/json.js';
import { moveRefs } from './json/refs.js';
import type { JsonSchema } from './schema.types.js';
import type { AnyClass } from './swagger-metadata.js';

/** Written out at each use, classes that share other classes would double the document with each level. */
const MAX_REPEATED_CHARACTERS = 4000;

/** The classes of one document. Each is written out in place, unless it contains itself and so needs `$defs`. */
export class ClassDefinitions {
  private readonly $defs: Record<string, JsonSchema> = {};
  private readonly names = new Map<AnyClass, string>();
  private readonly open = new Set<AnyClass>();
  private readonly built = new Map<AnyClass, JsonSchema>();

  /** `root` is the class that the document itself describes. */
  constructor(private readonly root?: AnyClass) {}

  /** With `mayShare`, a large class is written out once, and referred to from then on. */
  schemaOf(type: AnyClass, build: () => JsonSchema, mayShare: boolean): JsonSchema {
    if (this.open.has(type)) return this.referenceTo(type);
    const known = this.built.get(type);
    this.open.add(type);
    const schema = known ?? build();
    this.open.delete(type);
    this.built.set(type, schema);
    const isShared = known && mayShare && JSON.stringify(known).length > MAX_REPEATED_CHARACTERS;
    return this.names.has(type) || isShared ? this.define(type, schema) : schema;
  }

  /** Takes in a document that another library has made for a class, and keeps its `$ref`s pointing into it. */
  embed(type: AnyClass, document: JsonSchema): JsonSchema {
    const copy = toJson(document) as JsonSchema;
    moveRefs(copy, (reference) => {
      // Naming the class makes `schemaOf` put it into `$defs`.
      const { $ref } = this.referenceTo(type);
      return reference.replace(/^#/, () => $ref);
    });
    return copy;
  }

  addTo(schema: JsonSchema): JsonSchema {
    return Object.keys(this.$defs).length > 0 ? { ...schema, $defs: this.$defs } : schema;
  }

  private define(type: AnyClass, schema: JsonSchema): { $ref: string } {
    this.$defs[this.nameOf(type)] = schema;
    return this.referenceTo(type);
  }

  private referenceTo(type: AnyClass): { $ref: string } {
    return { $ref: type === this.root ? '#' : `#/$defs/${this.nameOf(type)}` };
  }

  private nameOf(type: AnyClass): string {
    let name = this.names.get(type);
    if (name) return name;
    const stem = type.name.replace(/[^\w$]/g, '_') || 'Class';
    const taken = new Set(this.names.values());
    name = stem;
    for (let count = 2; taken.has(name); count++) name = `${stem}${count}`;
    this.names.set(type, name);
    return name;
  }
}
