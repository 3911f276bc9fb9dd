#!/usr/bin/env node
import { messageOf } from '../support/errors.js';
import { readCommandLine, USAGE } from './command-line.js';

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
