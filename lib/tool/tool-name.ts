import { hash } from 'node:crypto';
import { quote } from '../support/text.js';

/** The tool names that MCP allows. */
export const TOOL_NAME = /^[\w.-]{1,128}$/;

const MAX_SAFE_LENGTH = 64;
const HASH_LENGTH = 8;
const HASH_AT_END = new RegExp(`_[0-9a-f]{${HASH_LENGTH}}$`);

/** Joins a prefix and a name. The separator is left out if the prefix ends in one already. */
export function withPrefix(prefix: string | undefined, separator: string, name: string): string {
  if (!prefix) return name;
  return /[_.-]$/.test(prefix) ? prefix + name : prefix + separator + name;
}

/** A name that model APIs accept. An altered one ends in a hash of the original, so no other tool affects it. */
export function modelSafeName(name: string): string {
  const safe = name.replace(/[^\w-]/g, '_');
  return safe === name && name.length <= MAX_SAFE_LENGTH ? name : withHash(safe, name);
}

/** The name under which a model gets a tool. Gemini also wants it to start with a letter or `_`. */
export function nameForModels(name: string): string {
  const safe = modelSafeName(name);
  return /^[A-Za-z_]/.test(safe) ? safe : withHash(`_${name.replace(/[^\w-]/g, '_')}`, name);
}

function withHash(safe: string, name: string): string {
  return `${safe.slice(0, MAX_SAFE_LENGTH - HASH_LENGTH - 1)}_${hash('sha256', name).slice(0, HASH_LENGTH)}`;
}

/** Whether `modelSafeName` could give `safeName` for some name that starts with `start`. */
export function couldStartWith(safeName: string, start: string): boolean {
  return safeName.startsWith(start.replace(/[^\w-]/g, '_').slice(0, MAX_SAFE_LENGTH - HASH_LENGTH - 1));
}

/** Whether a name ends in a hash like the one that `modelSafeName` adds. */
export function looksAltered(safeName: string): boolean {
  return HASH_AT_END.test(safeName);
}

export function nameClash(name: string, codeLocation: string, otherLocation: string): Error {
  return new Error(
    `Two tools are named ${quote(name)}: ${codeLocation} and ${otherLocation}. Give one another name, or its class a prefix.`,
  );
}
