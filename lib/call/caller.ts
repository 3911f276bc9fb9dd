import { isObject } from '../support/json.js';
import type { Caller } from './call.types.js';
import { peek } from './requests.js';

/** Marks call options as being on somebody's behalf, also where that somebody has neither a request nor a token. */
export const FOR_CALLER = Symbol.for('nestjs-mcp-tools.for-caller');

/** The caller in some options. A verified token in `request.auth` counts as its `auth`. */
export function callerIn({ request, auth, skipGuards }: Caller): Caller {
  return { request, auth: auth ?? asAuthInfo(peek(request, 'auth')), skipGuards };
}

/** A call that names no caller is the app's own. */
export function namesCaller(options: Caller = {}): boolean {
  return options.request !== undefined || options.auth !== undefined || FOR_CALLER in options;
}

/** A verified token that other code has left for us, known by its shape. */
export function asAuthInfo(value: unknown): Caller['auth'] {
  return isObject(value) && Array.isArray(value.scopes) ? (value as unknown as Caller['auth']) : undefined;
}
