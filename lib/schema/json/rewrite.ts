import { isObject, toJson } from '../../support/json.js';
import type { JsonSchema } from '../schema.types.js';
import { decoded, forEachSchema, keywordSet, type Position, resolve, subschemasOf } from './walk.js';

/** A client compiles a schema by recursion, so what lies deeper is rewritten to take any value. */
const MAX_DEPTH = 64;

/** The keywords whose schemas apply to the same value as their holder. */
const IN_PLACE = keywordSet('allOf anyOf oneOf not if then else dependentSchemas');
/** The keywords that refuse more when a schema inside them, or beside them, takes more. */
const NEGATING = keywordSet('not if then else maxContains unevaluatedItems unevaluatedProperties');
const DEFINITIONS = ['$defs', 'definitions'];

/** What one kind of reader needs changed in a schema. A profile may make a schema take more, and never less. */
export interface Profile {
  /** Changes one schema in place, before those inside it. It reports through `rewrite` what it has loosened. */
  edit(node: JsonSchema, rewrite: Rewrite, position: Position): void;
  /**
   * For a schema that is sent to others: it is cut at a fixed depth, and its `$ref`s become plain pointers to at most
   * this many targets. Without it, they stay as written, and `edit` also gets the schemas under unknown keywords.
   */
  readonly maxRefTargets?: number;
  readonly dropsUnusedDefinitions?: boolean;
}

/** A copy of a schema, changed by a profile, that takes every value which the original takes. */
export function rewriteSchema(json: JsonSchema, profile: Profile): JsonSchema {
  const root = toJson(json) as JsonSchema;
  const { maxRefTargets, dropsUnusedDefinitions } = profile;
  const references = maxRefTargets === undefined ? undefined : new References(root, maxRefTargets);
  if (references && dropsUnusedDefinitions) dropUnusedDefinitions(root, references);

  const rewrite = new Rewrite();
  const nodes: JsonSchema[] = [];
  const edit = (node: JsonSchema, position: Position): void => {
    nodes.push(node);
    if (references && position.depth > MAX_DEPTH) rewrite.drop(node, Object.keys(node));
    profile.edit(node, rewrite, position);
  };
  forEachSchema(root, edit, references ? 'standard' : 'anywhere');
  if (references?.write() !== false && !rewrite.isLoosened) return root;

  nodes.forEach(dropNegations);
  references?.write();
  return root;
}

/** The state of one run of `rewriteSchema`. */
export class Rewrite {
  /** Some part now takes a value that it refused, or may do so for some reader. */
  isLoosened = false;

  /** Takes assertions out of a schema. */
  drop(node: JsonSchema, keywords: Iterable<string>): void {
    for (const keyword of keywords) {
      if (!(keyword in node)) continue;
      delete node[keyword];
      // It would otherwise apply to the fields that are no longer named.
      if (keyword === 'properties' || keyword === 'patternProperties') delete node.additionalProperties;
      this.isLoosened = true;
    }
  }
}

/**
 * Loosening one part can make the whole stricter: without their formats, a date fits both branches of `oneOf: [date,
 * date-time]`, and so is refused. So a loosened schema loses every keyword that can have this effect.
 */
function dropNegations(node: JsonSchema): void {
  for (const keyword of NEGATING) delete node[keyword];
  if (!Array.isArray(node.oneOf)) return;
  if (!node.anyOf) node.anyOf = node.oneOf;
  else node.allOf = [...(Array.isArray(node.allOf) ? (node.allOf as unknown[]) : []), { anyOf: node.oneOf }];
  delete node.oneOf;
}

function dropUnusedDefinitions(root: JsonSchema, references: References): void {
  const used = new Set([root]);
  for (const node of used) {
    const target = references.targetOf(node);
    if (isObject(target)) used.add(target);
    for (const [[keyword], child] of subschemasOf(node)) if (!DEFINITIONS.includes(keyword!)) used.add(child);
  }

  /** `true` if anything in the node is used, since a reference may point into the middle of a definition. */
  const prune = (node: JsonSchema, depth: number): boolean => {
    let isUsed = used.has(node);
    for (const [[keyword, name], child] of depth > MAX_DEPTH ? [] : subschemasOf(node)) {
      if (prune(child, depth + 1)) isUsed = true;
      else if (DEFINITIONS.includes(keyword!)) delete (node[keyword!] as JsonSchema)[name!];
    }
    for (const keyword of DEFINITIONS) if (isEmpty(node[keyword])) delete node[keyword];
    return isUsed;
  };
  prune(root, 0);
}

/** What the `$ref`s of a document point to. It is noted before the document is changed, and written back after. */
class References {
  private readonly targets = new Map<JsonSchema, unknown>();

  constructor(
    private readonly root: JsonSchema,
    private readonly maxTargets: number,
  ) {
    const named = new Map<JsonSchema, Map<string, JsonSchema>>();
    const resources = new Map<string, JsonSchema>();
    /** For each schema, the nearest one with an `$id`, from which its `$ref` starts. */
    const bases = new Map<unknown, JsonSchema>();
    const sources: [node: JsonSchema, base: JsonSchema][] = [];
    const note = (node: JsonSchema, { parent }: Position): void => {
      const id = typeof node.$id === 'string' ? node.$id.replace(/#$/, '') : '';
      const base = id && !id.startsWith('#') ? node : (bases.get(parent?.schema) ?? root);
      bases.set(node, base);
      if (base === node && id) resources.set(id, node);
      const anchor = typeof node.$anchor === 'string' ? `#${node.$anchor}` : id;
      if (anchor.startsWith('#')) named.set(base, (named.get(base) ?? new Map()).set(anchor, node));
      if ('$ref' in node) sources.push([node, base]);
    };
    forEachSchema(root, note, 'standard', MAX_DEPTH);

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

  /** Makes each `$ref` a pointer from the root, and removes those that a client cannot follow. `true` if none went. */
  write(): boolean {
    const pointers = new Map<unknown, string>();
    const note = (node: JsonSchema, { parent, steps }: Position): unknown =>
      pointers.set(node, [pointers.get(parent?.schema) ?? '#', ...steps.map(encoded)].join('/'));
    forEachSchema(this.root, note, 'standard');

    const { size } = this.targets;
    const used = new Set<unknown>();
    for (const [node, target] of this.targets) {
      if (!pointers.has(node)) continue;
      if (pointers.has(target) && used.size < this.maxTargets) used.add(target);
      if (used.has(target)) node.$ref = pointers.get(target);
      else this.remove(node);
    }
    const isDone = new Map<JsonSchema, boolean>();
    for (const target of used) this.cutCircles(target as JsonSchema, isDone);
    return this.targets.size === size;
  }

  /** Removes each `$ref` by which a check would loop on one value for ever. `true` if `node` closes such a loop. */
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

/** One step of a pointer in a URI. The `Buffer` replaces a lone surrogate, which `encodeURIComponent` refuses. */
function encoded(step: string): string {
  const escaped = Buffer.from(step.replaceAll('~', '~0').replaceAll('/', '~1')).toString();
  return encodeURIComponent(escaped).replaceAll('%24', '$');
}

/** Whether a value is `{}` or `[]`. */
export function isEmpty(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Object.keys(value).length === 0;
}
