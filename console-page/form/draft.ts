import { isObject, type JsonObject, parseJson } from '../../lib/support/json.js';

/** What the user has entered so far. */
export interface Draft {
  readonly value: JsonObject;
  /** Set while the JSON view is open, and then it is what counts. */
  readonly text?: string;
}

export const EMPTY_DRAFT: Draft = { value: {} };

/** `undefined` while the JSON view holds no object. */
export function argumentsIn({ value, text = JSON.stringify(value) }: Draft): JsonObject | undefined {
  const parsed = parseJson(text.trim() || '{}');
  return isObject(parsed) ? parsed : undefined;
}
