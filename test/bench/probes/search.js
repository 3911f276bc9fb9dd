// CPU milliseconds for a search among 10,000 tools, beside MiniSearch with its defaults on the same texts.
import MiniSearch from 'minisearch';
import { defineTool, ToolRegistry } from 'nestjs-mcp-tools';
import { median } from '../harness.js';

const ROUNDS = 5;

let seed = 1;
const random = () => (seed = (seed * 48_271) % 0x7fffffff) / 0x7fffffff;
const letters = (count) =>
  Array.from({ length: count }, () => 'bcdfgklmnprtvz'[Math.floor(random() * 14)]).join('o');
const VOCABULARY = Array.from({ length: 5000 }, () => letters(4));
/** As in a language, a word is the rarer the later it comes. None is a stop word, which only we would skip. */
const word = () => VOCABULARY[Math.floor(VOCABULARY.length ** random()) - 1];
const words = (count, separator = ' ') => Array.from({ length: count }, word).join(separator);

const tools = Array.from({ length: 10_000 }, (_, index) => ({
  name: `${words(2, '_')}_${index}`,
  description: words(20),
  fields: [word(), word(), word()].map((name) => [name, words(5)]),
}));
const queries = Array.from({ length: 40 }, () => words(4));

const callbacks = tools.map(({ name, description, fields }) => {
  const properties = fields.map(([field, text]) => [field, { type: 'string', description: text }]);
  const inputSchema = { type: 'object', properties: Object.fromEntries(properties) };
  return defineTool({ name, description, inputSchema, execute: () => name });
});
const documents = tools.map(({ fields, ...tool }) => ({ ...tool, parameters: fields.flat().join(' ') }));

async function cpuOf(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

async function perQuery(search) {
  const all = await cpuOf(async () => {
    for (const query of queries)
      if ((await search(query)).length !== 5) throw new Error(`Too few for ${query}`);
  });
  return all / queries.length;
}

const rounds = [];
for (let round = 0; round <= ROUNDS; round++) {
  const index = new MiniSearch({ idField: 'name', fields: ['name', 'description', 'parameters'] });
  const registry = new ToolRegistry();
  registry.register({ getToolCallbacks: () => callbacks });
  const view = await registry.for({});
  const build = [await cpuOf(() => index.addAll(documents)), await cpuOf(() => registry.search(queries[0]))];
  const bare = await perQuery((query) => index.search(query).slice(0, 5));
  rounds.push({
    'Building the index, at the first search': build,
    'A search': [bare, await perQuery((query) => registry.search(query))],
    "A search on a caller's view": [bare, await perQuery((query) => view.search(query))],
  });
}
const rows = Object.keys(rounds[0]).map((work) => {
  const [bare, ours] = [0, 1].map((side) => median(rounds.slice(1).map((round) => round[work][side])));
  return { work, bare, ours };
});
process.send(rows, () => process.exit());
