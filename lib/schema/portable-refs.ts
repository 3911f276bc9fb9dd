import { isObject } from '../support/json.js';
import { decoded, resolve } from './json-schema-tree.js';
import type { JsonSchema } from './schema.types.js';
import { subschemasOf } from './subschemas.js';

/** A client compiles a schema by recursion, so what lies deeper is listed as taking any value. */
export const MAX_DEPTH = 64;
/** A client compiles a chain of references by recursion, and a much longer one overflows its stack. */
const MAX_TARGETS = 100;
/** The keywords whose schemas apply to the same value as their holder. */
const IN_PLACE = new Set(['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'dependentSchemas']);

/** What the `$ref`s of a document point to. It is noted before the document is changed, and written back after. */
export class References {
  private readonly targets = new Map<JsonSchema, unknown>();

  constructor(private readonly root: JsonSchema) {
    const named = new Map<JsonSchema, Map<string, JsonSchema>>();
    const resources = new Map<string, JsonSchema>();
    const sources: [node: JsonSchema, base: JsonSchema][] = [];
    const visit = (node: JsonSchema, outer: JsonSchema, depth: number): void => {
      if (depth > MAX_DEPTH) return;
      const id = typeof node.$id === 'string' ? node.$id.replace(/#$/, '') : '';
      const base = id && !id.startsWith('#') ? node : outer;
      if (base === node && id) resources.set(id, node);
      const anchor = typeof node.$anchor === 'string' ? `#${node.$anchor}` : id;
      if (anchor.startsWith('#')) named.set(base, (named.get(base) ?? new Map()).set(anchor, node));
      if ('$ref' in node) sources.push([node, base]);
      for (const [, child] of subschemasOf(node)) visit(child, base, depth + 1);
    };
    visit(root, root, 0);

    for (const [node, base] of sources) {
      const [address = '', fragment = ''] = String(node.$ref).split('#');
      const document = address ? resources.get(address) : base;
      const anchored = document && named.get(document)?.get(`#${decoded(fragment)}`);
      this.targets.set(node, anchored ?? (document && resolve(`#${fragment}`, document)));
    }
  }

  targetOf(node: JsonSchema): unknown {
    return this.targets.get(node);
  }

  /** Makes each `$ref` a pointer from the root, and removes those that a client cannot follow. Says if it kept all. */
  write(maxTargets = MAX_TARGETS): boolean {
    const pointers = new Map<unknown, string>();
    const visit = (node: JsonSchema, pointer: string): void => {
      pointers.set(node, pointer);
      for (const [steps, child] of subschemasOf(node))
        visit(child, [pointer, ...steps.map(encoded)].join('/'));
    };
    visit(this.root, '#');

    const { size } = this.targets;
    const used = new Set<unknown>();
    for (const [node, target] of this.targets) {
      if (!pointers.has(node)) continue;
      const isKept = pointers.has(target) && (used.has(target) || used.size < maxTargets);
      if (isKept) used.add(target);
      if (isKept) node.$ref = pointers.get(target);
      else this.remove(node);
    }
    const isDone = new Map<JsonSchema, boolean>();
    for (const target of used) this.cutCircles(target as JsonSchema, isDone);
    return this.targets.size === size;
  }

  /** A schema that comes back to itself for the same value never ends. Says if `node` is on the way here. */
  private cutCircles(node: JsonSchema, isDone: Map<JsonSchema, boolean>): boolean {
    if (isDone.has(node)) return !isDone.get(node);
    isDone.set(node, false);
    let isCircular = false;
    for (const [[keyword = ''], child] of subschemasOf(node))
      if (IN_PLACE.has(keyword) && this.cutCircles(child, isDone)) isCircular = true;
    const target = this.targets.get(node);
    if (isObject(target) && this.cutCircles(target, isDone)) this.remove(node);
    isDone.set(node, true);
    return isCircular;
  }

  private remove(node: JsonSchema): void {
    this.targets.delete(node);
    delete node.$ref;
  }
}

/** Through a `Buffer`, which replaces the half of a character that `encodeURIComponent` would throw for. */
function encoded(step: string): string {
  const escaped = Buffer.from(step.replaceAll('~', '~0').replaceAll('/', '~1')).toString();
  return encodeURIComponent(escaped).replaceAll('%24', '$');
}
