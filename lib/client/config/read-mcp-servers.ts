import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, withoutUndefined } from '../../support/json.js';
import { STDERR_LOG } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { checkEntry } from '../check-entry.js';
import type { HttpServerEntry, StdioServerEntry } from '../server-entry.js';
import { markShared } from '../tools/unmatched-patterns.js';
import { readJson } from './config-text.js';
import { connectionOf } from './connection-keys.js';
import type { Warn } from './entry-values.js';
import { type Host, hostOf } from './hosts.js';
import { ignoredKeys, ignoredSettings } from './ignored-keys.js';
import { at, flatten, serversIn } from './layouts.js';
import { isSwitchedOff, patternsForAnyServer, toolRulesFor, unknownExclusions } from './restrictions.js';
import { allOf, asksFirst, filterOf, type ToolFilter } from './tool-rules.js';

type FileEntry = StdioServerEntry | HttpServerEntry;

/** This package's options that a file may set. The names of all others may mean something else to a host. */
const OWN_OPTIONS = [
  'include',
  'exclude',
  'expose',
  'tags',
  'prefix',
  'required',
  'protocol',
  'timeoutMs',
  'connectTimeoutMs',
  'heartbeatMs',
  'maxResultBytes',
];

/**
 * Reads the servers from a config file of an MCP host, as that host would, for the `mcpServers` option. A relative
 * path starts at the working directory. A restriction or credential that cannot be honoured gets a warning on stderr.
 */
export function readMcpServers(path: string | URL): Record<string, FileEntry> {
  const file = path instanceof URL ? fileURLToPath(path) : resolve(path);
  const warnings = new Set<string>();
  const servers = withErrorPrefix(file, () => {
    const config = readJson(file);
    const host = hostOf(file, config);
    const written = serversIn(config);
    const names = written.map(([name]) => name);
    for (const name of unknownExclusions(config, names))
      warnings.add(`${file}: it excludes ${quote(name)}, but has no such server. Check the name.`);
    return written
      .filter(([name, given]) => !isSwitchedOff(config, name, given))
      .flatMap(([name, given]): [string, FileEntry][] => {
        const server = `server ${quote(name)}`;
        const warn: Warn = (message) => void warnings.add(`${file}: ${server}: ${message}`);
        const entry = withErrorPrefix(server, () => entryOf(name, given, { config, host, warn }));
        return entry ? [[name, entry]] : [];
      });
  });
  // There is no app yet, and Nest's logger would write to stdout, which may carry the protocol.
  for (const warning of warnings) STDERR_LOG.warn(`[McpTools] ${warning}`);
  return Object.fromEntries(servers);
}

function entryOf(
  name: string,
  written: unknown,
  { config, host, warn }: { config: unknown; host: Host; warn: Warn },
): FileEntry | undefined {
  if (!isObject(written)) throw new Error('expected an object with command or url.');
  const given = flatten(written);
  if (at(config, 'context_servers', name) && !given.command && !given.url) {
    warn('it is left out, because only Zed can start an extension. Give it a command or url.');
    return undefined;
  }

  const entry = withoutUndefined({
    ...connectionOf(given, host, warn),
    ...Object.fromEntries(OWN_OPTIONS.map((key) => [key, at(given, key)])),
  });
  checkEntry(name, entry);

  const rules = toolRulesFor(config, name, given);
  if (rules.some(asksFirst))
    warn(
      "its host asks before it runs some tools, and the app does not. Set confirm in the entry's tools, in code.",
    );
  for (const message of [...ignoredKeys(config, given), ...ignoredSettings(host, name)]) warn(message);
  const { include, exclude } = allOf([entry as ToolFilter, ...rules.map(filterOf)]);
  const shared = patternsForAnyServer(config);
  for (const list of [include, exclude]) markShared(list, shared);
  return withoutUndefined({ ...entry, include, exclude }) as FileEntry;
}
