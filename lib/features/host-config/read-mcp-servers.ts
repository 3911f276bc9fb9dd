import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseEnv } from 'node:util';
import {
  checkEntry,
  fileWidePatterns,
  type HttpServerEntry,
  type StdioServerEntry,
} from '../../client/server-entry.js';
import { withErrorPrefix } from '../../support/errors.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { STDERR_LOG } from '../../support/log.js';
import { quote } from '../../support/text.js';
import type { Selection } from '../../tool/tool-filter.js';
import {
  at,
  entriesOf,
  flatten,
  type Host,
  hostOf,
  readJson,
  readText,
  serversIn,
  withHome,
} from './config-file.js';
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

type Warn = (message: string) => void;

const textAt = (values: unknown, name: string): string | undefined => at(values, name) as string | undefined;

/** Fills in the variables of one entry. A value of the wrong type is left as it is, for `checkEntry` to report. */
class EntryValues {
  /** Whether a variable was taken from the entry's `env` or `envFile`. */
  usedOwnEnv = false;
  private envFileValues?: JsonObject;
  private hostEnvValues?: JsonObject;

  constructor(
    private readonly given: JsonObject,
    private readonly host: Host,
    private readonly warn: Warn,
  ) {}

  text(value: unknown, place: string, own: Lookup = (name) => this.own(name)): unknown {
    if (typeof value === 'number' || typeof value === 'boolean') return String(value);
    if (typeof value !== 'string') return value ?? undefined;
    return expand(value, {
      host: this.host,
      inherited: (name) =>
        textAt(process.env, name) ?? textAt((this.hostEnvValues ??= this.hostEnvFile()), name),
      own,
      onUnfilled: (name) => this.unfilled(name, place),
    });
  }

  path(value: unknown, place: string, own?: Lookup): unknown {
    const text = this.text(value, place, own);
    return typeof text === 'string' ? resolve(this.host.workspace, withHome(text)) : text;
  }

  headers(): unknown {
    const { headers } = this.given;
    if (!isObject(headers)) return headers ?? undefined;
    const fill = (key: string): unknown => this.text(headers[key], `the header ${quote(key)}`);
    return Object.fromEntries(Object.keys(headers).map((key) => [key, fill(key)]));
  }

  /** The entry's `env` on top of its `envFile`. */
  env(): unknown {
    const env = at(this.given, 'env');
    if (!isObject(env)) return env ?? (at(this.given, 'envFile') === undefined ? undefined : this.envFile());
    const values = entriesOf(env).map(([key]): [string, unknown] => {
      const value = this.envValue(key, (name) =>
        name === key ? textAt(this.envFile(), name) : this.own(name),
      );
      const appends =
        this.host.appendsPath && key === 'PATH' && typeof value === 'string' && process.env.PATH;
      return [key, appends ? `${process.env.PATH}${delimiter}${value}` : value];
    });
    return { ...this.envFile(), ...Object.fromEntries(values) };
  }

  /** Reads only what is asked for, since the rest of the `env` of a server at a URL may be unset. */
  private own(name: string): string | undefined {
    const fromFile: Lookup = (key) => textAt(this.envFile(), key);
    const value = this.envValue(name, fromFile) ?? fromFile(name);
    if (typeof value !== 'string') return undefined;
    this.usedOwnEnv = true;
    return value;
  }

  private envValue(key: string, own: Lookup): unknown {
    return this.text(at(this.given, 'env', key), `the env ${quote(key)}`, own);
  }

  private envFile(): JsonObject {
    return (this.envFileValues ??= withErrorPrefix('envFile', () => {
      const file = this.path(this.given.envFile, 'envFile', () => undefined);
      if (file === undefined) return {};
      if (typeof file !== 'string') throw new Error('expected the path of one file.');
      if (!existsSync(file)) throw new Error(`${quote(file)} does not exist. Create it, or remove envFile.`);
      return { ...parseEnv(readText(file)) };
    }));
  }

  private hostEnvFile(): JsonObject {
    const files = this.host.envFiles?.map((name) => resolve(this.host.workspace, name));
    // `.env` is also a common name for the folder of a Python environment.
    const file = files?.find((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
    return file ? withErrorPrefix(file, () => parseEnv(readText(file))) : {};
  }

  private unfilled(name: string, place: string): void {
    // An argument may be a script for a shell, which has variables of its own.
    if (place === 'args') {
      if (this.host.bareVariables)
        this.warn(`the variable ${name} is not set, so it stays in args as it is.`);
    } else if (this.host.bareVariables) throw notSet(name);
    else this.warn(`a $NAME in ${place} stays as it is. If it is a variable, write \${NAME}.`);
  }
}

/** Matches `${…}`, `{env:…}` or `{file:…}`, and `$NAME`. A default may hold references, one level deep. */
const REFERENCE = /\$\{((?:\$\{[^}]*\}|[^}])*)\}|\{((?:env|file):[^{}]*)\}|\$([A-Za-z_]\w*)/g;
const BARE = /\$([A-Za-z_]\w*)/g;
const VARIABLE = /^(env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;
/** Hosts set these to the folder of the project, plugin or extension. */
const FOLDER_NAMES = ['workspaceRoot', 'extensionPath', 'CLAUDE_PROJECT_DIR', 'CLAUDE_PLUGIN_ROOT'];

type Lookup = (name: string) => string | undefined;

/** Where the variables of one text come from. */
interface Scope {
  host: Host;
  /** The app's environment. */
  inherited: Lookup;
  /** The entry's `env` and `envFile`. */
  own: Lookup;
  /** Told of a `$NAME` that stays in the text, although it looks like a variable and not like part of a password. */
  onUnfilled(name: string): void;
}

/** Fills in a text's variables. A variable's value is not expanded again. */
function expand(text: string, scope: Scope): string {
  // Only `$NAME` can stand after the last brace. Looking for `${` there would take cubic time for many of them.
  const end = text.lastIndexOf('}') + 1;
  const head = text
    .slice(0, end)
    .replace(REFERENCE, (whole, inner?: string, braced?: string, name?: string, index?: number) => {
      if (inner !== undefined) return fromReference(inner, scope);
      if (name !== undefined) return fromBareName(name, text.charAt(Number(index) - 1), scope);
      return scope.host.braceVariables ? fromReference(String(braced), scope) : whole;
    });
  const tail = text
    .slice(end)
    .replace(BARE, (_whole, name: string, index: number) =>
      fromBareName(name, text.charAt(end + index - 1), scope),
    );
  return head + tail;
}

function fromBareName(name: string, before: string, scope: Scope): string {
  const value = scope.host.bareVariables ? (scope.inherited(name) ?? scope.own(name)) : undefined;
  if (value === undefined && !/[\w$]/.test(before) && name === name.toUpperCase()) scope.onUnfilled(name);
  return value ?? `$${name}`;
}

function fromReference(inner: string, scope: Scope): string {
  const { workspace, file } = scope.host;
  if (inner === 'workspaceFolder') return workspace;
  if (inner === 'workspaceFolderBasename') return basename(workspace);
  if (inner === 'userHome') return homedir();
  if (inner === 'pathSeparator' || inner === '/') return sep;
  if (inner.startsWith('file:')) return readText(resolve(dirname(file), withHome(inner.slice(5)))).trim();
  return fromEnvironment(inner, scope);
}

function fromEnvironment(inner: string, scope: Scope): string {
  if (inner.split('${').length > inner.split('}').length)
    throw new Error('a ${…} is not closed, or is nested more than once. Use one variable for it.');
  const [, prefix, name, fallback] = VARIABLE.exec(inner) ?? [];
  if (name === undefined) {
    const shown = /^input:[\w.-]*$/.test(inner) ? inner : `${/^\w+:/.exec(inner)?.[0] ?? ''}…`;
    throw new Error(`only an editor can fill in \${${shown}}. Use an environment variable, as in \${TOKEN}.`);
  }
  const { host, inherited, own } = scope;
  if (fallback !== undefined) return inherited(name) || expand(fallback, scope);
  const value = host.ownEnvFirst && !prefix ? (own(name) ?? inherited(name)) : (inherited(name) ?? own(name));
  if (value !== undefined) return value;
  if (FOLDER_NAMES.includes(name)) return host.workspace;
  throw notSet(name);
}

function notSet(name: string): Error {
  return new Error(`the variable ${name} is not set. Set it, or give it a default: \${${name}:-default}.`);
}
