import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Lab } from './lab.js';

const FOLDER = new URL('../cases/', import.meta.url);
const TIME_LIMIT_MS = 120_000;

/** What the files in `cases/` export under `kind`, each with a `run` that gives it a lab of its own. */
export async function findAll(kind) {
  const found = [];
  for (const file of readdirSync(FOLDER)) {
    const { href } = new URL(file, FOLDER);
    for (const [name, work] of Object.entries((await import(href))[kind] ?? {}))
      found.push({ file, name, run: (...args) => runInLab(new Lab(href), work, args) });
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
