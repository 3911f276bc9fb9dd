import { LOCAL, type ToolResult } from '../call/call.types.js';
import { coerce } from '../schema/coerce.js';
import { attempt } from '../support/errors.js';
import { withinTime } from '../support/event-loop.js';
import { holdsScalar, isBigInt, isObject, type JsonObject } from '../support/json.js';
import {
  isLongInteger,
  markInteger,
  mayBeRounded,
  mergeScalars,
  quoteLongIntegers,
  withDigitsOf,
} from '../support/long-integers.js';
import type { ToolDefinition } from '../tool/tool.types.js';

// Long integers are kept only in the parts of a message that are data. Elsewhere, as in the bounds of a schema, the
// protocol wants a number, and the nearest one will do.

type Path = readonly string[];

const ARGUMENTS: Path = ['params', 'arguments'];
const CLIENT_DATA: Path[] = [ARGUMENTS, ['params', 'inputResponses'], ['result', 'content']];
/** A task has its tool's result inside its own. */
const RESULT_DATA: Path[] = [['result'], ['result', 'result']].flatMap((result) => [
  [...result, 'structuredContent'],
  [...result, '_meta'],
]);

/** A remote's schema may be costly to follow. */
const COERCE_MS = 500;

/** For a client's message whose arguments had long integers, those arguments as `JSON.parse` gave them. */
const roundedArguments = new WeakMap<object, unknown>();

/**
 * Puts back the long integers of a client's message or batch, in place, as digits. The app's middleware and guards see
 * that body, and may write it as JSON. `text` is what it was parsed from.
 */
export function restoreClientIntegers(body: unknown, text: string): void {
  const quoted = quoteLongIntegers(text);
  if (quoted === text) return;
  // It throws for a body that nests too deeply, which is refused later.
  attempt(() =>
    forEachMessage(body, JSON.parse(quoted), (message, exact) => {
      roundedArguments.set(message, valueAt(message, ARGUMENTS));
      for (const path of CLIENT_DATA) restore(message, exact, path);
    }),
  );
}

/** A client's message or batch for the call chain, with a bigint for each long integer that was sent as a number. */
export function withBigIntArguments(body: unknown): unknown {
  if (Array.isArray(body)) return body.map(withBigIntArguments);
  const rounded = isObject(body) && body.method === 'tools/call' && roundedArguments.get(body);
  if (!rounded || !isObject(body.params)) return body;
  const args = mergeScalars(body.params.arguments, rounded, (own, number) =>
    Number.isFinite(number) && isLongInteger(own) && Number(own) === number ? BigInt(own) : own,
  );
  return { ...body, params: { ...body.params, arguments: args } };
}

/** Whether the data of a client's message has a number that may have been a long integer. It recurses. */
export function mayHaveRounded(body: unknown): boolean {
  return [body]
    .flat()
    .some((message) => CLIENT_DATA.some((path) => holdsScalar(valueAt(message, path), mayBeRounded)));
}

/** Puts back the long integers of a server's message or batch, which was parsed from `text`, and returns it. */
export function withServerIntegers(body: unknown, text: string): unknown {
  const quoted = text.includes('"structuredContent"') ? quoteLongIntegers(text) : text;
  if (quoted === text) return body;
  forEachMessage(body, JSON.parse(quoted), (message, exact) => {
    for (const path of RESULT_DATA) restore(message, exact, path);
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

function restore(message: JsonObject, exact: unknown, path: Path): void {
  const holder = valueAt(message, path.slice(0, -1));
  const key = path.at(-1) as string;
  if (isObject(holder) && key in holder) holder[key] = withDigitsOf(holder[key], valueAt(exact, path));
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

/** A remote's result for a client, which would refuse digits in a string where the `outputSchema` has a number. */
export function withMarkedIntegers(result: ToolResult, { source, outputSchema }: ToolDefinition): ToolResult {
  const data = result.structuredContent;
  if (source === LOCAL || !outputSchema || !holdsScalar(data, isLongInteger)) return result;
  const read = withinTime(COERCE_MS, () => coerce(data, outputSchema));
  const structuredContent = mergeScalars(data, read, (own, exact) =>
    isBigInt(exact) ? markInteger(exact) : own,
  );
  return { ...result, structuredContent };
}
