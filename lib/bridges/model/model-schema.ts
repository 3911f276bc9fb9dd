import { leanSchema, modernizeKeywords, unusableKeywords } from '../../schema/json/profiles.js';
import type { Rewrite } from '../../schema/json/rewrite.js';
import { isForeignPattern } from '../../schema/patterns.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { flatSchema } from './flat-schema.js';
import { KeyAliases } from './key-aliases.js';

/** Lookarounds, named groups, back references and Unicode classes, which model APIs' regular expressions lack. */
const ADVANCED_SYNTAX = /\(\?[=!<]|\\[1-9kpP]/;
/** They belong to one dialect each, and Anthropic takes only 2020-12. */
const OF_OTHER_DIALECTS = [
  'dependencies',
  '$dynamicRef',
  '$dynamicAnchor',
  '$recursiveRef',
  '$recursiveAnchor',
  'id',
];

/** A tool's input as a model gets it, and the way back. */
export interface ModelInput {
  readonly schema: JsonSchema;
  /** The arguments of the call, from what the model has written. */
  restore(input: unknown): unknown;
}

const known = new WeakMap<JsonSchema, ModelInput>();

/**
 * An input schema in a form that OpenAI, Anthropic and Gemini all take. Where they lack a keyword, it takes more than
 * the real schema, which the call still checks against.
 */
export function modelInput(json: JsonSchema): ModelInput {
  let input = known.get(json);
  if (!input) {
    const flat = flatSchema(leanSchema(json));
    const aliases = new KeyAliases(flat);
    const schema = leanSchema(flat, (node, rewrite) => {
      fitModelApis(node, rewrite);
      aliases.rename(node);
    });
    schema.properties ??= {};
    known.set(json, (input = { schema, restore: (given) => aliases.restore(given, schema) }));
  }
  return input;
}

function fitModelApis(node: JsonSchema, rewrite: Rewrite): void {
  modernizeKeywords(node);
  const dropped = [...OF_OTHER_DIALECTS, ...unusableKeywords(node)];
  const { pattern, patternProperties, description, format } = node;
  if (typeof pattern === 'string' && !isPlain(pattern)) {
    dropped.push('pattern');
    // A format already tells the model what the pattern would.
    if (!format) node.description = [description, `Pattern: ${pattern}`].filter(Boolean).join(' ');
  }
  if (!Object.keys(patternProperties ?? {}).every(isPlain)) dropped.push('patternProperties');
  rewrite.drop(node, dropped);

  if (node.items === false) node.maxItems = (node.prefixItems as unknown[] | undefined)?.length ?? 0;
  if ([node.type].flat().includes('array') && typeof node.items !== 'object') node.items = {};
}

function isPlain(pattern: string): boolean {
  return !ADVANCED_SYNTAX.test(pattern.replaceAll('\\\\', '')) && !isForeignPattern(pattern);
}
