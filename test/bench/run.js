// `npm run bench` measures everything, and rewrites the figures and the chart in docs/.
// `npm run bench -- fastify list` measures some again, and takes the rest from the last run, if there was one.
// A page is rewritten once all of its measurements are there.
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { MEASUREMENTS } from './measurements.js';

// A copy and not a link, so that the package runs on the same Nest as its peers.
for (const part of ['package.json', 'dist']) {
  cpSync(
    new URL(`../../${part}`, import.meta.url),
    new URL(`node_modules/nestjs-mcp-tools/${part}`, import.meta.url),
    { recursive: true },
  );
}

const chosen = process.argv.slice(2);
const saved = new URL('.tmp/results.json', import.meta.url);
const results = chosen.length > 0 && existsSync(saved) ? JSON.parse(readFileSync(saved, 'utf8')) : {};
mkdirSync(new URL('.', saved), { recursive: true });
for (const name of chosen.length > 0 ? chosen : Object.keys(MEASUREMENTS)) {
  console.log(name);
  results[name] = await MEASUREMENTS[name]();
  writeFileSync(saved, JSON.stringify(results));
  console.table(
    JSON.parse(
      JSON.stringify(results[name], (_key, value) =>
        typeof value === 'number' ? Number(value.toPrecision(4)) : value,
      ),
    ),
  );
}
await (await import('./report.js')).writeReports(results);
