import type { ToolResult } from '../call/call.types.js';
import { holdsScalar, isBigInt, isObject, type JsonObject, parseRounding, toJson } from '../support/json.js';
import {
  markInteger,
  mayBeRounded,
  mergeScalars,
  quoteLongIntegers,
  withDigitsOf,
} from '../support/long-integers.js';

// Long integers are kept only in the parts of a message that are data. Elsewhere, as in the bounds of a schema, the
// protocol wants a number, and the nearest one will do.

type Path = readonly string[];

const ARGUMENTS: Path = ['params', 'arguments'];
const ANSWERS: Path[] = [
  ['params', 'inputResponses'],
  ['result', 'content'],
];
/** A task has its tool's result inside its own. */
const RESULT_DATA: Path[] = [['result'], ['result', 'result']].flatMap((result) => [
  [...result, 'structuredContent'],
  [...result, '_meta'],
]);

/**
 * Puts back the long integers of a client's message or batch, in place. `textOf` gives what it was parsed from. Returns
 * false if one may have been rounded and that text is not to be had. This recurses, so check the depth first.
 */
export function restoreClientIntegers(body: unknown, textOf: () => string | undefined): boolean {
  const isDoubtful = (message: unknown): boolean =>
    holdsScalar(valueAt(message, ARGUMENTS), mayBeRounded) ||
    ANSWERS.some((path) => holdsScalar(valueAt(message, path), mayBeRounded));
  if (!(Array.isArray(body) ? body.some(isDoubtful) : isDoubtful(body))) return true;
  const quoted = parseRounding(quoteLongIntegers(textOf()?.trim() ?? ''));
  forEachMessage(body, quoted, (message, exact) => {
    restore(message, exact, ARGUMENTS, message.method === 'tools/call' ? BigInt : String);
    for (const path of ANSWERS) restore(message, exact, path, String);
  });
  return quoted !== undefined;
}

/** Puts back the long integers of a server's message or batch, which was parsed from `text`, and returns it. */
export function withServerIntegers(body: unknown, text: string): unknown {
  const quoted = text.includes('"structuredContent"') ? quoteLongIntegers(text) : text;
  if (quoted === text) return body;
  forEachMessage(body, JSON.parse(quoted), (message, exact) => {
    for (const path of RESULT_DATA) restore(message, exact, path, String);
  });
  return body;
}

function forEachMessage(
  body: unknown,
  quoted: unknown,
  visit: (message: JsonObject, exact: unknown) => void,
): void {
  const exact: unknown[] = [quoted].flat();
  [body].flat().forEach((message, index) => isObject(message) && visit(message, exact[index]));
}

function restore(message: JsonObject, exact: unknown, path: Path, as: typeof String | typeof BigInt): void {
  const holder = valueAt(message, path.slice(0, -1));
  const key = path.at(-1) as string;
  if (isObject(holder) && key in holder) holder[key] = withDigitsOf(holder[key], valueAt(exact, path), as);
}

function valueAt(message: unknown, path: Path): unknown {
  let value = message;
  for (const key of path) value = isObject(value) ? value[key] : undefined;
  return value;
}

/** Arguments for a remote server, in which each bigint will be written as a JSON number. */
export function withMarkedArguments(args: JsonObject): JsonObject {
  if (!holdsScalar(args, isBigInt)) return args;
  return mergeScalars(args, args, (value) => (isBigInt(value) ? markInteger(value) : value)) as JsonObject;
}

/** For a remote's result, its data with a bigint wherever its `outputSchema` wants a number and got a long integer. */
const exactData = new WeakMap<ToolResult, unknown>();

/** Gives a result its checked data, with any bigint as digits. */
export function setCheckedData(result: ToolResult, data: unknown): void {
  const hasLongIntegers = holdsScalar(data, isBigInt);
  result.structuredContent = hasLongIntegers ? toJson(data) : data;
  if (hasLongIntegers) exactData.set(result, data);
}

/** A result for a client, which would refuse digits in a string where the `outputSchema` has a number. */
export function withMarkedIntegers(result: ToolResult): ToolResult {
  const exact = exactData.get(result);
  if (exact === undefined) return result;
  // Merged, since a middleware may have changed the data.
  const structuredContent = mergeScalars(result.structuredContent, exact, (own, integer) =>
    isBigInt(integer) && own === String(integer) ? markInteger(integer) : own,
  );
  return { ...result, structuredContent };
}
