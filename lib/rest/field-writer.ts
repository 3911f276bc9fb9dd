import type { Call } from '../call/call.js';
import { invalidArguments } from '../call/operation.js';
import { cached } from '../support/collections.js';
import type { JsonObject } from '../support/json.js';
import { quote } from '../support/text.js';
import type { HttpFields } from './http-operation.js';
import { asData, encodePairs, notEmpty, pairsOf, Unsendable } from './parameter-styles.js';

/** With this key, Rails and Laravel take a request for one of another method. */
const METHOD_OVERRIDE = '_method';

/** Runs `write`, and refuses the call in the field's name if its value cannot be sent. */
export function writeField<Written>(name: string, call: Call, write: () => Written): Written {
  try {
    return write();
  } catch (error) {
    throw error instanceof Unsendable
      ? invalidArguments(call, [{ path: [name], message: error.message }])
      : error;
  }
}

/** The text of a query or a form, and how many pairs it has. With `mayDropEmpty`, an empty list is left out. */
export function writePairs(
  values: JsonObject,
  fields: HttpFields,
  call: Call,
  mayDropEmpty = false,
): { text: string; count: number } {
  const texts: string[] = [];
  let count = 0;
  let owners: Map<string, string> | undefined;
  for (const name in values) {
    writeField(name, call, () => {
      const pairs = pairsOf(name, asData(values[name]), fields.get(name));
      for (const [key] of mayDropEmpty ? pairs : notEmpty(pairs)) {
        if (key === name || key.startsWith(`${name}[`)) continue;
        // An exploded object's fields are keys of their own, which the caller has chosen.
        owners ??= new Map([...fields.keys(), METHOD_OVERRIDE].map((field) => [rootOf(field), field]));
        if (cached(owners, rootOf(key), () => name) !== name)
          throw new Unsendable(`has the key ${quote(key)}, which would set another parameter`);
      }
      count += pairs.length;
      if (pairs.length > 0) texts.push(encodePairs(pairs));
    });
  }
  return { text: texts.join('&'), count };
}

/** What a key sets in a service that ignores case, and reads brackets. */
function rootOf(key: string): string {
  return key.replace(/\[.*/s, '').toLowerCase();
}
