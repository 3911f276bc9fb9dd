import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import {
  checkEntry,
  fileWidePatterns,
  type HttpServerEntry,
  type StdioServerEntry,
} from '../../client/server-entry.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { STDERR_LOG } from '../../support/kept-log.js';
import { quote } from '../../support/text.js';
import type { Selection } from '../../tool/tool-filter.js';
import { at, flatten, type Host, hostOf, serversIn, withHome } from './config-file.js';
import { EntryValues, type Warn } from './entry-values.js';
import { readConfig } from './file-formats.js';
import {
  allOf,
  asksFirst,
  filterOf,
  ignoredKeys,
  ignoredSettings,
  isSet,
  isSwitchedOff,
  toolRulesFor,
  unknownExclusions,
} from './restrictions.js';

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
 * Reads the servers from a config file of an MCP host, as that host would, for the `mcpServers` option. A
 * relative path starts at the working directory. An error names the file, the server and the cause. A
 * restriction or credential that cannot be honoured gets a warning, on stderr since the app has no logger
 * yet.
 *
 * A file that ends in `.toml`, `.yaml` or `.yml` is read as that, and any other as JSON, with comments and
 * trailing commas. It has to be UTF-8, or UTF-16 with a byte order mark. Any file may keep its servers under
 * `mcpServers`, `servers`, `mcp`, `mcp.servers`, `mcp_servers`, `amp.mcpServers` or `context_servers`, and an
 * entry may have a nested `transport`. If the file is a single server, that gets the file's name.
 *
 * What is particular to each host:
 * - Claude Code: `${CLAUDE_PROJECT_DIR}` and `${CLAUDE_PLUGIN_ROOT}` default to the file's folder. `projects`
 *   in `~/.claude.json` is not read.
 * - VS Code: a leading `~` in `command` or `args` is the home folder. The entry's `PATH` is appended to the
 *   app's.
 * - Cursor: a `command` such as `npx -y shop` is split into words.
 * - Windsurf: `serverUrl` is read.
 * - Gemini CLI and Qwen Code: `httpUrl` is read. Variables also come from a `.env` beside the file, or else
 *   in the project.
 * - Copilot CLI: a `.mcp.json` counts as its file if an entry has `"type": "local"` or a list of `tools`.
 * - Codex: no variable is filled in. `env_vars`, `bearer_token_env_var`, `http_headers`, `env_http_headers`
 *   and the timeouts are read.
 * - Zed: a server that an extension starts is left out, with a warning.
 * - opencode: `command` is a list. `environment`, `{env:NAME}` and `{file:path}` are read.
 * - Continue: `${{ secrets.NAME }}` is the app's variable, or else the one in `.env`, `.continue/.env` or
 *   `~/.continue/.env`. `apiKey` is a bearer token, and `connectionTimeout` is read. If a server's name has
 *   spaces, its tools' names get a hash, unless the entry has a `prefix`. A block that `uses` the hub is left
 *   out, with a warning. Servers without a name are `server1`, `server2` and so on.
 *
 * Claude Desktop, VS Code, Cursor, Windsurf, Cline, Roo Code, Kilo Code and Zed leave a plain `${NAME}` to
 * the server, as `mcp-remote` expects. In their files, the entry's own variable therefore wins over the
 * app's. An unset `$NAME` stays as it is if it has lower-case letters or follows a letter or digit, as in a
 * password. In `args`, where it may belong to a shell script, it always stays.
 *
 * These restrictions are read:
 * - `disabled`, `enabled: false`, `mcp.allowed`, `mcp.excluded`, `allowMCPServers`, `excludeMCPServers`,
 *   `disabledMcpjsonServers` and `disabledMcpServers` leave servers out. An excluded name that matches no
 *   server gets a warning. An empty list of allowed servers restricts nothing.
 * - An entry's `includeTools`, `enabledTools`, `enabled_tools` or list of `tools` becomes `include`.
 * - An entry's `excludeTools`, `disabledTools` or `disabled_tools` becomes `exclude`, and so does the file's
 *   `excludeTools`, `tools.exclude` or `permissions.deny`.
 * - opencode's `tools`, `permission` and `permissions`, with those of its default agent, become `include` and
 *   `exclude`. So do Zed's default profile and `tool_permissions`, and `amp.tools.disable`,
 *   `amp.tools.enable` and `amp.permissions`.
 *
 * A pattern that matches none of a server's tools gets a warning, unless the file applies it to all servers.
 * An exception to a denied glob such as `shop_drop_*` stays denied. Of two lists of allowed tools, a glob
 * counts only if both lists have it.
 */
export function readMcpServers(path: string | URL): Record<string, FileEntry> {
  const file = path instanceof URL ? fileURLToPath(path) : resolve(withHome(path));
  const warnings = new Set<string>();
  const servers = withErrorPrefix(file, () => {
    if (statSync(file).isDirectory())
      throw new Error('it is a folder. Read each of its files, and spread the results into one object.');
    const config = readConfig(file);
    const host = hostOf(file, config);
    const written = serversIn(config, file);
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

  if (given.uses) {
    warn(
      "it is left out, because only Continue can load a block from its hub. Write the server's command or url here.",
    );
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
  const { include, exclude } = allOf([entry as Selection, ...rules.map(filterOf)]);
  // Only the rules that hold for every server apply to one without a name.
  const shared = toolRulesFor(config, '', {}).flatMap((set) => set.map(([pattern]) => pattern));
  for (const list of [include, exclude]) if (list) fileWidePatterns.set(list, shared);
  return withoutUndefined({ ...entry, include, exclude }) as FileEntry;
}

const TYPES = new Map([
  ['stdio', 'stdio'],
  ['local', 'stdio'],
  ['http', 'http'],
  ['streamablehttp', 'http'],
  ['remote', 'http'],
  ['sse', 'sse'],
]);

/** How to start or reach the server of a flattened entry. */
function connectionOf(given: JsonObject, host: Host, warn: Warn): JsonObject {
  const values = new EntryValues(given, host, warn);
  const type = typeOf(given.type);
  const url = values.text(given.url, 'url');
  if (url !== undefined) {
    const headers = values.headers();
    const command = values.text(given.command, 'command');
    for (const key of ['env', 'envFile'])
      if (isSet(given[key]) && !values.usedOwnEnv)
        warn(`"${key}" does not reach a server at a URL. Use its variables in headers, as in \${TOKEN}.`);
    return { command, url, type: type ?? 'http', headers };
  }

  if (isSet(given.headers)) warn('"headers" do not reach a server that is started by a command. Use env.');
  const word = (value: unknown, place: string): unknown => {
    const text = values.text(value, place);
    return host.tilde && typeof text === 'string' ? withHome(text) : text;
  };
  const { command, args } = host.commandLine ? splitCommand(given) : given;
  return {
    command: word(command, 'command'),
    type: type === 'stdio' ? undefined : type,
    args: Array.isArray(args) ? args.map((arg) => word(arg, 'args')) : (args ?? undefined),
    env: values.env(),
    cwd: values.path(given.cwd, 'cwd') ?? host.defaultCwd,
  };
}

/** Splits `npx -y server`. A command that starts with a path stays whole, since a path may have spaces. */
function splitCommand({ command, args }: JsonObject): JsonObject {
  if (typeof command !== 'string' || !/^[\w.-]+ /.test(command)) return { command, args };
  const words = command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  const [first, ...rest] = words.map((word): unknown => word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'));
  return { command: first, args: rest.concat(args ?? []) };
}

function typeOf(given: unknown): string | undefined {
  if (given === undefined || given === null) return undefined;
  const type = typeof given === 'string' ? TYPES.get(given.toLowerCase().replace(/[^a-z]/g, '')) : undefined;
  if (type) return type;
  throw new Error('its type is not known. Use "stdio", "http" or "sse".');
}
