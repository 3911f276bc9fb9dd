import type { FuncKeywordDefinition } from 'ajv';
import { isObject } from '../support/json.js';

/** Replaces Ajv's `multipleOf`, which ignores floating-point error and so refuses 19.99 as a multiple of 0.01. */
export const MULTIPLE_OF: FuncKeywordDefinition = {
  keyword: 'multipleOf',
  type: 'number',
  schemaType: 'number',
  errors: false,
  error: { message: ({ schema }) => `must be multiple of ${schema}` },
  validate: (step: number, value: number) => {
    const steps = value / step;
    const slack = Number.isInteger(step) ? 0 : Math.abs(steps) * 4 * Number.EPSILON;
    return Math.abs(steps - Math.round(steps)) <= slack;
  },
};

const hasUniqueItems: NonNullable<FuncKeywordDefinition['validate']> = (
  wanted: boolean,
  items: unknown[],
) => {
  if (!wanted) return true;
  const seen = new Map<string, number>();
  return items.every((item, index) => {
    const text = canonicalText(item);
    const earlier = seen.get(text);
    seen.set(text, index);
    if (earlier === undefined) return true;
    const message = `must NOT have duplicate items (items ## ${earlier} and ${index} are identical)`;
    Object.assign(hasUniqueItems, { errors: [{ keyword: 'uniqueItems', message, params: {} }] });
    return false;
  });
};

/** Replaces Ajv's `uniqueItems`, which compares every object with every other. */
export const UNIQUE_ITEMS: FuncKeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  schemaType: 'boolean',
  validate: hasUniqueItems,
};

/** The same text for equal values, whatever the order of their keys. */
function canonicalText(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalText).join()}]`;
  if (typeof value === 'string' || value instanceof Date) return JSON.stringify(value);
  if (!isObject(value)) return String(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}:${canonicalText(value[key])}`).join()}}`;
}
