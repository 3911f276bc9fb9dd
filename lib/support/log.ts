import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { isObject } from './json.js';
import { cut } from './text.js';

/** An error's message may quote a whole request or response. */
const MAX_MESSAGE_LENGTH = 10_000;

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

/** Logs an error with its stack and causes, and returns the reference under which it stands. */
export function logFailure(log: Log, what: string, error: unknown): string {
  const reference = randomUUID();
  log.error(`${what} (reference ${reference})`, traceOf(error));
  return reference;
}

/**
 * Stacks only: an error's other properties often hold a request, with its credentials. The causes of an error that
 * `isLast` are left out.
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
