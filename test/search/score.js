// How often `registry.search` has the right tool among its first five: `node test/search/score.js <folder>`.
// The folder has `tools.json`, an object of descriptions by name, and `queries.jsonl`, with a `[query, name]` on each line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ToolRegistry } from 'nestjs-mcp-tools';

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Give the folder that has tools.json and queries.jsonl.');
const read = (name) => readFileSync(join(folder, name), 'utf8');

// Written by hand, since `defineTool` would refuse some of the names in public data.
const tools = Object.entries(JSON.parse(read('tools.json'))).map(([name, description]) => ({
  name,
  description,
  inputSchema: { type: 'object' },
  tags: [],
  scopes: [],
  source: 'local',
}));
const registry = new ToolRegistry();
registry.register({ getToolCallbacks: () => tools });

const queries = read('queries.jsonl')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));
let found = 0;
for (const [query, name] of queries)
  found += (await registry.search(query)).some((tool) => tool.name === name);
console.log(
  `Recall@5 is ${((100 * found) / queries.length).toFixed(1)}%, for ${queries.length} queries among ${tools.length} tools.`,
);
