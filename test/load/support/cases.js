import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { precompile } from '../../support/precompile.js';
import { Lab } from './lab.js';

const FOLDER = new URL('../cases/', import.meta.url);
const TIME_LIMIT_MS = 120_000;

/**
 * What the files in `cases/` export under `kind`, each with a `run` that gives it a lab of its own. With `bundled`, the
 * programs start from bundles, which saves most of a short case's time.
 */
export async function findAll(kind, { bundled = false } = {}) {
  const files = readdirSync(FOLDER);
  const sources = files.map((file) => fileURLToPath(new URL(file, FOLDER)));
  const bundles = bundled ? await precompile(sources, { bundlePackages: true }) : undefined;
  if (bundles) process.on('exit', bundles.remove);
  const found = [];
  for (const [index, file] of files.entries()) {
    const programs = pathToFileURL((bundles?.paths ?? sources)[index]).href;
    for (const [name, work] of Object.entries((await import(new URL(file, FOLDER)))[kind] ?? {}))
      found.push({ file, name, run: (...args) => runInLab(new Lab(programs), work, args) });
  }
  return found;
}

async function runInLab(lab, work, args) {
  const timeUp = sleep(TIME_LIMIT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`The case took more than ${TIME_LIMIT_MS} ms.`);
  });
  try {
    await Promise.race([work(lab, ...args), timeUp]);
    return lab.totals;
  } finally {
    await lab.close();
  }
}
