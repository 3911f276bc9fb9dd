import { isObject, toJson } from '../support/json.js';
import { MAX_DEPTH, References } from './portable-refs.js';
import type { JsonSchema } from './schema.types.js';
import { dropNegations, subschemasOf } from './subschemas.js';

const DEFINITIONS = ['$defs', 'definitions'];
const FOR_MACHINES = /^(x-|\$(schema|id|anchor|comment|vocabulary)$)/;
/** Nothing compiles this schema, so the limit only keeps a chain of references within our own stack. */
const MAX_TARGETS = 1000;

const isEmpty = (value: unknown): boolean =>
  typeof value === 'object' && Object.keys(value ?? [0]).length === 0;

/** For each keyword, the values that say nothing. Zod gives every integer the bounds of a safe one. */
const SAYS_NOTHING: Record<string, (value: unknown) => boolean> = {
  additionalProperties: (value) => value === true || isEmpty(value),
  propertyNames: (value) => JSON.stringify(value) === '{"type":"string"}',
  required: isEmpty,
  description: (value) => value === '',
  minimum: (value) => value === Number.MIN_SAFE_INTEGER,
  maximum: (value) => value === Number.MAX_SAFE_INTEGER,
};

/** Changes one node of a schema. It returns `false` if the node then takes more than before. */
export type Adapt = (node: JsonSchema) => boolean;

/** A copy of an input schema that takes the same calls, without what a model would read for nothing. */
export function leanSchema(json: JsonSchema, adapt: Adapt = () => true): JsonSchema {
  const root = toJson(json) as JsonSchema;
  const references = new References(root);
  dropUnusedDefinitions(root, references);

  const nodes: JsonSchema[] = [];
  let isExact = true;
  const visit = (node: JsonSchema, name: string | undefined, depth: number): void => {
    nodes.push(node);
    for (const keyword of Object.keys(node)) {
      if (depth > MAX_DEPTH) isExact = false;
      if (depth > MAX_DEPTH || isNoise(keyword, node, name)) delete node[keyword];
    }
    if (!adapt(node)) isExact = false;
    for (const [steps, child] of subschemasOf(node)) visit(child, steps[1], depth + 1);
  };
  delete root.title;
  visit(root, undefined, 0);

  if (references.write(MAX_TARGETS) && isExact) return root;
  nodes.forEach(dropNegations);
  references.write(MAX_TARGETS);
  return root;
}

function isNoise(keyword: string, node: JsonSchema, name: string | undefined): boolean {
  const value = node[keyword];
  // Pydantic gives `user_id` the title "User Id".
  if (keyword === 'title') return value === node.description || lettersOf(value) === lettersOf(name);
  return (
    FOR_MACHINES.test(keyword) || (Object.hasOwn(SAYS_NOTHING, keyword) && SAYS_NOTHING[keyword]!(value))
  );
}

function lettersOf(text: unknown): string {
  return typeof text === 'string' ? text.toLowerCase().replace(/[\s_-]/g, '') : '';
}

function dropUnusedDefinitions(root: JsonSchema, references: References): void {
  const used = new Set([root]);
  for (const node of used) {
    const target = references.targetOf(node);
    if (isObject(target)) used.add(target);
    for (const [[keyword], child] of subschemasOf(node)) if (!DEFINITIONS.includes(keyword!)) used.add(child);
  }

  /** Says whether anything in the node is used: a reference may point into the middle of a definition. */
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
