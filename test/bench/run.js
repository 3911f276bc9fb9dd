// `npm run bench` measures everything, and rewrites the figures and the chart in docs/.
// `npm run bench -- fastify list` measures some, and only prints them.
import { cpSync } from 'node:fs';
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
const results = {};
for (const name of chosen.length > 0 ? chosen : Object.keys(MEASUREMENTS)) {
  console.log(name);
  results[name] = await MEASUREMENTS[name]();
  console.table(
    JSON.parse(
      JSON.stringify(results[name], (_key, value) =>
        typeof value === 'number' ? Number(value.toPrecision(4)) : value,
      ),
    ),
  );
}
if (chosen.length === 0) await (await import('./report.js')).writeReport(results);
