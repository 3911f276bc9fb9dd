import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { isObject } from './json.js';
import { cut } from './text.js';

/** An error's message may quote a whole request or response. */
const MAX_MESSAGE_LENGTH = 10_000;

/** The part of Nest's `LoggerService` that this package uses. */
export interface Log {
  log(message: string): void;
  warn(message: string): void;
  error(message: string, details?: string): void;
}

/** The log where there is no app. It avoids stdout, which may carry the protocol. */
export const STDERR_LOG: Log = {
  log: (message) => console.error(message),
  warn: (message) => console.error(message),
  error: (message, details) => console.error(details ? `${message}\n${details}` : message),
};

/** Logs an error with its stack and causes. Returns a random reference by which the log entry can be found. */
export function logFailure(log: Pick<Log, 'error'>, what: string, error: unknown): string {
  const reference = randomUUID();
  log.error(`${what} (reference ${reference})`, traceOf(error));
  return reference;
}

/**
 * The stacks of an error and its causes. Its other properties are left out, as they often hold a request with
 * credentials. The chain of causes ends at an error for which `isLast` is true.
 */
export function traceOf(error: unknown, isLast?: (error: unknown) => boolean, depth = 0): string {
  if (!isObject(error) || typeof error.stack !== 'string') return inspect(error);
  const message = String(error.message);
  const whole = error.stack.includes(message) ? error.stack : `${message}\n${error.stack}`;
  const trace = whole.replace(message, () => cut(message, MAX_MESSAGE_LENGTH));
  return error.cause === undefined || depth > 4 || isLast?.(error)
    ? trace
    : `${trace}\nCaused by: ${traceOf(error.cause, isLast, depth + 1)}`;
}
