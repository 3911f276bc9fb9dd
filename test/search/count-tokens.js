// What lists of tools cost a model: `node test/search/count-tokens.js <folder>`.
// Each JSON file of the folder is one server's answer to `tools/list`.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Test } from '@nestjs/testing';
import { getEncoding } from 'js-tiktoken';
import { McpToolAdapter, McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Give a folder of tool lists.');
const encoding = getEncoding('o200k_base');
const tokensOf = (value) => encoding.encode(JSON.stringify(value)).length;

const lists = readdirSync(folder)
  .filter((file) => file.endsWith('.json'))
  .map((file) => [basename(file, '.json'), JSON.parse(readFileSync(join(folder, file), 'utf8')).tools]);
const adapters = await Promise.all(
  lists.map(([name, tools]) => {
    const prefixed = tools.map((tool) => ({ ...tool, name: `${name}__${tool.name}` }));
    const client = { listTools: async () => ({ tools: prefixed }), callTool: () => Promise.reject() };
    return new McpToolAdapter(client, { name, expose: true }).initialize();
  }),
);
const imports = [McpToolsModule.forRoot({ basePackages: false, tools: adapters })];
const app = await Test.createTestingModule({ imports }).compile();
const client = await createMcpTestClient(app, { search: true });

// Only what a model API is sent counts, so hints and output schemas do not.
const raw = lists.flatMap(([, tools]) =>
  tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })),
);
const given = Object.entries(toAiSdkTools(app.get(ToolRegistry))).map(
  ([name, { description, inputSchema }]) => ({
    name,
    description,
    inputSchema: inputSchema.jsonSchema,
  }),
);
console.table({
  'The raw lists': { tools: raw.length, tokens: tokensOf(raw) },
  toAiSdkTools: {
    tools: given.length,
    tokens: tokensOf(given),
    share: `${((100 * tokensOf(given)) / tokensOf(raw)).toFixed(1)}%`,
  },
  'An endpoint with search': { tools: 3, tokens: tokensOf((await client.listTools()).tools) },
});
await app.close();
