// `npm run test:load` runs the `cases` of each file in cases/ against the built package, and `npm run test:load -- word`
// those whose file or name has the word. A case asserts what happens. How long it takes is for `npm run bench` to judge.
import { findAll } from './support/cases.js';

const word = process.argv[2] ?? '';
const chosen = (await findAll('cases')).filter(({ file, name }) => `${file} ${name}`.includes(word));
let failures = 0;
for (const { name, run } of chosen) {
  const startedAt = performance.now();
  try {
    const { waitMs, parseMs } = await run();
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
    const waited = `the plain route waited ${Math.round(waitMs)} ms, parsing took ${Math.round(parseMs)} ms`;
    console.log(`ok      ${name} (${seconds} s; ${waited})`);
  } catch (error) {
    failures++;
    console.log(`FAILED  ${name}\n`, error);
  }
}
console.log(`${chosen.length - failures} of ${chosen.length} cases passed.`);
// A case that failed may have left a wait behind.
process.exit(failures > 0 || chosen.length === 0 ? 1 : 0);
