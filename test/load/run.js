// `npm run test:load` runs the `cases` of each file in cases/ against the built package, and `npm run test:load -- word`
// those whose file or name has the word. A case asserts what happens. How long it takes is for `npm run bench` to judge.
import { findAll } from './support/cases.js';

const word = process.argv[2] ?? '';
const chosen = (await findAll('cases', { bundled: true })).filter(({ file, name }) =>
  `${file} ${name}`.includes(word),
);
let failures = 0;

async function check({ name, run }) {
  const startedAt = performance.now();
  try {
    await run();
    console.log(`ok      ${name} (${((performance.now() - startedAt) / 1000).toFixed(1)} s)`);
  } catch (error) {
    failures++;
    console.log(`FAILED  ${name}\n`, error);
  }
}

// Two at a time, since much of a case is the start of its app, which takes one core.
const waiting = chosen.values();
const lane = async () => {
  for (const next of waiting) await check(next);
};
await Promise.all([lane(), lane()]);
console.log(`${chosen.length - failures} of ${chosen.length} cases passed.`);
// A case that failed may have left a wait behind.
process.exit(failures > 0 || chosen.length === 0 ? 1 : 0);
