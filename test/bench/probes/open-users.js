// What many open per-user connections take: `node open-users.js legacy|modern <url> <users> <tools>`.
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import Ajv from 'ajv/dist/core.js';
import { McpConnections, McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { callerOf, headers } from './users.js';

const [protocol, url] = process.argv.slice(2);
const [users, tools] = process.argv.slice(4).map(Number);

let compiled = 0;
const { prototype } = Ajv.default;
const { compile } = prototype;
prototype.compile = function (...args) {
  compiled++;
  return compile.apply(this, args);
};

const far = { url, protocol, headers, perUser: { key: ({ request }) => request?.user?.id, max: users + 1 } };
const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { far } })];
const app = await NestFactory.createApplicationContext(
  { module: class AppModule {}, imports },
  { logger: false },
);

async function visit(user) {
  const view = await app.get(ToolRegistry).for(callerOf(user));
  if (view.list().length !== tools) throw new Error('Tools are missing');
  const { content } = await view.call(`far__add${user % tools}`, { a: user, b: 1 });
  if (content[0].text !== String(user + 1)) throw new Error('A wrong sum');
}

async function settledMemory() {
  for (let round = 0; round < 3; round++) await sleep(300).then(globalThis.gc);
  const { heapUsed, external, rss } = process.memoryUsage();
  return { heap: heapUsed + external, rss };
}

// The first user also loads `fetch` and the like, which a shared connection needs as well.
await visit(0);
const before = await settledMemory();
for (let user = 1; user <= users; user++) await visit(user);
const after = await settledMemory();
if (app.get(McpConnections).status().far.users !== users + 1) throw new Error('Connections are missing');
process.send({ heap: after.heap - before.heap, rss: after.rss - before.rss, compiled }, () => process.exit());
