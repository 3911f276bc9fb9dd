import type { RJSFSchema, UiSchema } from '@rjsf/utils';
import { branchesOf, choicesOf, ownTypes } from '../../lib/schema/json/walk.js';
import type { JsonSchema } from '../../lib/schema/schema.types.js';
import { isObject, type JsonObject } from '../../lib/support/json.js';
import { isLongInteger } from '../../lib/support/long-integers.js';

const MAX_DEPTH = 3;
const MAX_FIELDS = 300;
const MAX_CHOICES = 1000;
const MAX_DESCRIPTION = 2000;

/** A field of the form, in the two parts that the form library takes. */
export interface Layout {
  readonly schema: RJSFSchema;
  readonly ui: UiSchema;
  /** Set for an object with fields of its own. */
  readonly fields?: ReadonlyMap<string, Layout>;
  /** Set for a list. */
  readonly item?: Layout;
}

/**
 * The form for an input schema. It has no rules, since the app's own answer is what the user wants to see, and
 * whatever does not fit a plain field, such as a union, is typed as JSON. Without `fields`, all of it is.
 */
export function layoutOf(root: JsonSchema): Layout {
  let budget = MAX_FIELDS;

  const layout = (given: unknown, depth: number): Layout => {
    const branches = branchesOf(given, root).filter((branch) => ownTypes(branch)?.join() !== 'null');
    const [node = {}] = branches;
    const notes = { ...node, ...(isObject(given) && given) };
    const description =
      typeof notes.description === 'string' ? notes.description.slice(0, MAX_DESCRIPTION) : undefined;
    const types = branches.length === 1 ? ownTypes(node)?.filter((type) => type !== 'null') : undefined;
    const type = types?.length === 1 ? types[0] : undefined;
    const field = (schema: RJSFSchema, ui: UiSchema = {}): Layout => ({
      schema: { ...schema, description },
      ui: { 'ui:placeholder': placeholderOf(notes), ...ui },
    });

    const choices = branches.map(choicesOf);
    const words = choices.flat().filter((choice) => choice !== null);
    if (words.length > 0 && words.length <= MAX_CHOICES && words.every((word) => typeof word === 'string'))
      return field({ type: 'string', enum: words });
    if (type === 'string' || type === 'number' || type === 'integer') return field({ type });
    if (type === 'boolean') return field({ type }, { 'ui:widget': 'select' });

    const properties = Object.entries(isObject(node.properties) ? node.properties : {});
    const isPlainObject = type === 'object' && (depth === 0 || properties.length > 0);
    // The form library keeps its own notes under such names.
    const isReserved = ([name]: [string, unknown]): boolean =>
      /^(__|ui:|$)/.test(name) || name in Object.prototype;
    if (isPlainObject && depth < MAX_DEPTH && properties.length <= budget && !properties.some(isReserved)) {
      budget -= properties.length;
      const fields = new Map(properties.map(([name, child]) => [name, layout(child, depth + 1)]));
      const part = <Key extends 'schema' | 'ui'>(key: Key): Record<string, Layout[Key]> =>
        Object.fromEntries([...fields].map(([name, child]) => [name, child[key]]));
      const required = Array.isArray(node.required) ? (node.required as string[]) : [];
      return { ...field({ type, properties: part('schema'), required }, part('ui')), fields };
    }
    const item =
      type === 'array' && depth < MAX_DEPTH && !node.prefixItems ? layout(node.items, depth + 1) : undefined;
    if (item && !item.ui['ui:field'])
      return { ...field({ type: 'array', items: item.schema }, { items: item.ui }), item };
    return field(
      {},
      { 'ui:field': 'json', 'ui:placeholder': placeholderOf(notes) ?? `${type ?? 'Any value'}, as JSON` },
    );
  };
  return layout(root, 0);
}

function placeholderOf({ default: preset, format }: JsonSchema): string | undefined {
  if (preset !== undefined && preset !== null) return `Default: ${JSON.stringify(preset).slice(0, 100)}`;
  return typeof format === 'string' ? format : undefined;
}

/** Whether the form can show a value that was typed as JSON, without hiding any of it. */
export function fits(value: unknown, { schema, fields, item, ui }: Layout): boolean {
  if (value === undefined || ui['ui:field']) return true;
  if (fields)
    return (
      isObject(value) &&
      Object.entries(value).every(([name, own]) => fields.has(name) && fits(own, fields.get(name)!))
    );
  if (item) return Array.isArray(value) && value.every((own) => fits(own, item));
  if (schema.enum) return schema.enum.includes(value as string);
  if (isLongInteger(value) && schema.type !== 'boolean') return true;
  return (
    typeof value === (schema.type === 'integer' ? 'number' : schema.type) && !String(value).includes('\n')
  );
}

/** A group of fields that has been emptied again is not sent, unless it is required. */
export function withoutEmptyGroups(value: JsonObject, { fields, schema }: Layout): JsonObject {
  const entries = Object.entries(value).flatMap(([name, own]) => {
    const group = fields?.get(name);
    if (!group?.fields || !isObject(own)) return own === undefined ? [] : [[name, own]];
    const kept = withoutEmptyGroups(own, group);
    return Object.keys(kept).length > 0 || schema.required?.includes(name) ? [[name, kept]] : [];
  });
  return Object.fromEntries(entries) as JsonObject;
}
