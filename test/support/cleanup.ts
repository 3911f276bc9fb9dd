import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const cleanups = [];

/** Runs after the test, the last one first. */
export function afterTest(cleanup) {
  cleanups.push(cleanup);
}

export async function runCleanups() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** A folder with these files. It is inside the project, so that they can import its packages. */
export function folderWith(files = {}, prefix = 'test-') {
  mkdirSync(join(ROOT, '.tmp'), { recursive: true });
  const folder = realpathSync(mkdtempSync(join(ROOT, '.tmp', prefix)));
  afterTest(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}
