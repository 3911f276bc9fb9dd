import { z } from 'zod';
import type { Caller } from '../call/call.types.js';
import { checkEntry, isPerUser, type ServerEntry } from '../client/server-entry.js';
import type { McpToolsSettings } from '../mcp-tools.options.js';
import { checkOptions, options } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { quote } from '../support/text.js';
import { loadExports } from './app-settings.js';

/** What the command line asks for. */
export interface SyncOptions {
  /** The compiled file that exports the app's root module. */
  readonly moduleFile: string;
  readonly check: boolean;
  readonly lockFile?: string;
  /** Missing if no types are wanted. */
  readonly typesFile?: string;
  readonly configFile?: string;
  /** The servers that are not asked, and keep what the lock file has for them. */
  readonly keep: readonly string[];
}

/** One server, and how its tools are found out. */
export interface PlannedServer {
  readonly name: string;
  readonly entry: ServerEntry;
  /** It is not asked, and keeps what the lock file has. */
  readonly isKept: boolean;
  /** For a `perUser` server, who to list its tools as, by label. */
  readonly callers?: Readonly<Record<string, Caller>>;
}

/** What the file of `--config` exports. */
interface SyncConfig {
  readonly mcpServers?: Record<string, ServerEntry>;
  readonly callers?: Record<string, Record<string, Caller>>;
}

const caller = options({ request: z.unknown(), auth: z.unknown() }).partial();
const configFormat = options({
  mcpServers: z.record(z.string(), z.unknown()),
  callers: z.record(z.string(), z.record(z.string(), caller)),
}).partial();

/** The servers of the app and of `--config`, by name. Throws for whatever would make the result incomplete. */
export async function planSync(
  settings: McpToolsSettings,
  { configFile, keep }: SyncOptions,
): Promise<PlannedServer[]> {
  const config = configFile === undefined ? {} : await readConfig(configFile);
  const entries = new Map(Object.entries({ ...settings.mcpServers, ...config.mcpServers }));
  const callers = new Map(Object.entries(config.callers ?? {}));
  for (const name of keep) {
    if (!entries.has(name))
      throw new Error(
        `--keep names ${quote(name)}, which is no server. There are: ${[...entries.keys()].join(', ') || 'none'}.`,
      );
  }
  for (const name of callers.keys()) {
    const entry = entries.get(name);
    if (!entry || !isPerUser(entry))
      throw new Error(`${configFile} has callers for ${quote(name)}, which is no perUser server.`);
  }
  return [...entries.keys()].sort().map((name) => {
    const server = {
      name,
      entry: entries.get(name) as ServerEntry,
      isKept: keep.includes(name),
      callers: callers.get(name),
    };
    if (server.isKept || !isPerUser(server.entry) || Object.keys(server.callers ?? {}).length > 0)
      return server;
    throw new Error(
      `The server ${quote(name)} lists its tools for each user. Name a caller for each kind of user in the file of --config, or leave it as it is with --keep ${name}.`,
    );
  });
}

async function readConfig(file: string): Promise<SyncConfig> {
  const { __esModule, ...config } = await loadExports(file);
  withErrorPrefix(file, () => {
    checkOptions(configFormat, config);
    for (const [name, entry] of Object.entries((config as SyncConfig).mcpServers ?? {}))
      withErrorPrefix(`mcpServers.${name}`, () => checkEntry(name, entry));
  });
  return config;
}
