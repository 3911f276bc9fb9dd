#!/usr/bin/env node
import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { messageOf } from '../support/errors.js';
import type { SyncOptions } from './sync-plan.js';

const USAGE = `Usage: nestjs-mcp-tools sync <dist/app.module.js> [options]

Lists the tools of the app's remote MCP servers, and writes a lock file and their types.

  --check          Write nothing. Print what has changed, and exit with 1 if anything has
  --lock <file>    Default: the app's lockFile, or mcp-tools.lock.json
  --types <file>   Default: mcp-tools.d.ts, in src if there is such a folder
  --no-types       Leave the types out
  --config <file>  A module that exports callers for perUser servers, or further mcpServers
  --keep <server>  Do not ask this server, and keep its locked tools. May be repeated
  -h, --help       Print this text`;

const options = {
  check: { type: 'boolean' },
  lock: { type: 'string' },
  types: { type: 'string' },
  'no-types': { type: 'boolean' },
  config: { type: 'string' },
  keep: { type: 'string', multiple: true },
  help: { type: 'boolean', short: 'h' },
} as const;

/** Gives nothing if the user has asked for help. */
function readCommandLine(args: string[]): SyncOptions | undefined {
  try {
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
    if (values.help) return undefined;
    const [command, moduleFile, extra] = positionals;
    if (command !== 'sync') throw new Error('The only command is sync.');
    if (!moduleFile || extra) throw new Error("Name one file: the app's compiled root module.");
    // Nest's template compiles nothing outside of src.
    const defaultTypes = `${existsSync('src') ? 'src/' : ''}mcp-tools.d.ts`;
    const { check = false, lock, types = defaultTypes, config, keep = [] } = values;
    // Any other file could be one of the app's sources, which would be overwritten.
    if (!/\.d\.[cm]?ts$/.test(types)) throw new Error('The file of --types has to end in .d.ts.');
    const typesFile = values['no-types'] ? undefined : types;
    return { moduleFile, check, lockFile: lock, typesFile, configFile: config, keep };
  } catch (cause) {
    throw new Error(`${messageOf(cause)}\n\n${USAGE}`, { cause });
  }
}

const EXIT = { done: 0, differs: 1, failed: 2 };

async function run(): Promise<number> {
  const options = readCommandLine(process.argv.slice(2));
  if (!options) {
    console.log(USAGE);
    return EXIT.done;
  }
  // Loaded here, so that a mistake on the command line is reported without waiting for Nest.
  const { sync } = await import('./sync.js');
  const { lines, isOutdated } = await sync(options);
  console.log(lines.join('\n'));
  return isOutdated ? EXIT.differs : EXIT.done;
}

const code = await run().catch((error: unknown) => {
  console.error(`nestjs-mcp-tools: ${messageOf(error)}`);
  return EXIT.failed;
});
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((end) => stream.write('', end))),
);
// What the app's factory injects may hold a socket or a timer, and no hook will close it.
process.exit(code);
