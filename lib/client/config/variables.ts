import { homedir } from 'node:os';
import { basename, dirname, sep } from 'node:path';

/** Matches `${…}`. A default value may hold further references, one level deep. */
const REFERENCE = /\$\{((?:\$\{[^}]*\}|[^}])*)\}/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;

/** The project that a config file belongs to. Editors keep theirs one folder down. */
export function workspaceOf(file: string): string {
  const folder = dirname(file);
  return ['.vscode', '.cursor'].includes(basename(folder)) ? dirname(folder) : folder;
}

/** Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. A `${…}` in a variable's value is not expanded. */
export function expand(text: string, workspace: string): string {
  const builtIn = new Map([
    ['workspaceFolder', workspace],
    ['workspaceFolderBasename', basename(workspace)],
    ['userHome', homedir()],
    ['pathSeparator', sep],
    ['/', sep],
  ]);
  // No reference can end after the last brace. Searching there would take cubic time for many an unclosed `${`.
  const end = text.lastIndexOf('}') + 1;
  const filled = text
    .slice(0, end)
    .replace(REFERENCE, (_whole, inner: string) => builtIn.get(inner) ?? fromEnvironment(inner, workspace));
  return filled + text.slice(end);
}

function fromEnvironment(inner: string, workspace: string): string {
  if (inner.split('${').length > inner.split('}').length)
    throw new Error('a ${…} is not closed, or is nested more than once. Use one variable for it.');
  const [, name, fallback] = VARIABLE.exec(inner) ?? [];
  if (name === undefined) {
    const shown = /^input:[\w.-]*$/.test(inner) ? inner : `${/^\w+:/.exec(inner)?.[0] ?? ''}…`;
    throw new Error(`only an editor can fill in \${${shown}}. Use an environment variable, as in \${TOKEN}.`);
  }
  const set = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  const value = fallback === undefined ? set : set || expand(fallback, workspace);
  if (value !== undefined) return value;
  throw new Error(`the variable ${name} is not set. Set it, or give it a default: \${${name}:-default}.`);
}
