import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { checkEntry, commonEntry, type HttpServerEntry, type StdioServerEntry } from '../server-entry.js';
import { parseConfig } from './config-text.js';
import { expand, workspaceOf } from './variables.js';

type FileEntry = StdioServerEntry | HttpServerEntry;

const TYPES = new Map([
  ['stdio', 'stdio'],
  ['local', 'stdio'],
  ['http', 'http'],
  ['streamablehttp', 'http'],
  ['remote', 'http'],
  ['sse', 'sse'],
]);

/**
 * Reads the servers from a config file of an MCP host, for the `mcpServers` option. A relative path starts at
 * the working directory.
 */
export function readMcpServers(path: string | URL): Record<string, FileEntry> {
  const file = path instanceof URL ? fileURLToPath(path) : resolve(path);
  return withErrorPrefix(file, () =>
    Object.fromEntries(
      Object.entries(serversIn(parseConfig(readFileSync(file))))
        .filter(([, given]) => !isDisabled(given))
        .map(([name, given]) => [
          name,
          withErrorPrefix(`server ${quote(name)}`, () => entryOf(name, given, workspaceOf(file))),
        ]),
    ),
  );
}

function serversIn(config: unknown): JsonObject {
  const { mcpServers, servers, mcp } = isObject(config) ? config : ({} as JsonObject);
  const lists = [isObject(mcp) ? mcp.servers : undefined, servers, mcpServers].filter(isObject);
  if (lists.length === 0) throw new Error('it has no "mcpServers" or "servers" object. Add one.');
  return Object.fromEntries(lists.flatMap((list) => Object.entries(list)));
}

function isDisabled(given: unknown): boolean {
  const says = (value: unknown, word: boolean): boolean => value === word || value === String(word);
  return isObject(given) && (says(given.disabled, true) || says(given.enabled, false));
}

function entryOf(name: string, given: unknown, workspace: string): FileEntry {
  if (!isObject(given)) throw new Error('expected an object with command or url.');
  // A value that is no string, number or boolean is left as it is, so that `checkEntry` reports it.
  const text = (value: unknown): unknown => {
    if (typeof value === 'string') return expand(value, workspace);
    return typeof value === 'number' || typeof value === 'boolean' ? String(value) : (value ?? undefined);
  };
  const texts = (values: unknown): unknown => {
    if (Array.isArray(values)) return values.map(text);
    if (!isObject(values)) return values ?? undefined;
    return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, text(value)]));
  };

  const command = text(given.command);
  const url = text(given.url ?? given.serverUrl ?? given.httpUrl);
  const type = typeOf(given.type ?? given.transport ?? given.transportType);
  const cwd = text(given.cwd);
  const entry = withoutUndefined({
    command,
    url,
    ...(url === undefined
      ? {
          type: type === 'stdio' ? undefined : type,
          args: texts(given.args),
          env: texts(given.env),
          cwd: typeof cwd === 'string' ? resolve(workspace, cwd) : cwd,
        }
      : { type: type ?? 'http', headers: texts(given.headers) }),
    // This package's own options count too: an `exclude` that was ignored would let tools in.
    ...Object.fromEntries(Object.keys(commonEntry).map((key) => [key, given[key]])),
  });
  checkEntry(name, entry);
  return entry as FileEntry;
}

function typeOf(given: unknown): string | undefined {
  if (given === undefined || given === null) return undefined;
  const type = typeof given === 'string' ? TYPES.get(given.toLowerCase().replace(/[^a-z]/g, '')) : undefined;
  if (type) return type;
  throw new Error('its type is not known. Use "stdio", "http" or "sse".');
}
