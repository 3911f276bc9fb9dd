// The calling side of a remote call: `node remote-call.js <caller,…> legacy|modern <url>|stdio`.
// A message asks for a turn of each caller.
import { fileURLToPath } from 'node:url';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { NestFactory } from '@nestjs/core';
import { McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { cpuPerCall } from './cpu.js';
import { callerOf, env, headers } from './users.js';

const [who, protocol, url] = process.argv.slice(2);
const child = {
  command: process.execPath,
  args: [fileURLToPath(new URL('stdio-server.js', import.meta.url))],
};

async function callerThrough(options, caller) {
  const far = { ...(url === 'stdio' ? child : { url }), protocol, connectTimeoutMs: 20_000, ...options };
  const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { far } })];
  const registry = (
    await NestFactory.createApplicationContext({ module: class AppModule {}, imports }, { logger: false })
  ).get(ToolRegistry);
  return (input) => registry.call('far__add0', input, caller);
}

const callers = {
  ours: () => callerThrough({ required: true }),
  // These two both hand the caller's token on, as far as they can.
  shared: () => callerThrough(url === 'stdio' ? {} : { headers }, callerOf(1)),
  user: () =>
    callerThrough(
      { perUser: { key: ({ request }) => request?.user?.id }, ...(url === 'stdio' ? { env } : { headers }) },
      callerOf(1),
    ),
  async sdk() {
    const client = new Client(
      { name: 'bench', version: '1' },
      { versionNegotiation: { mode: protocol === 'modern' ? { pin: '2026-07-28' } : 'legacy' } },
    );
    await client.connect(
      url === 'stdio' ? new StdioClientTransport(child) : new StreamableHTTPClientTransport(new URL(url)),
    );
    await client.listTools();
    return (input) => client.callTool({ name: 'add0', arguments: input });
  },
};

const calls = await Promise.all(who.split(',').map((name) => callers[name]()));
process.on('message', async (count) => {
  const turns = [];
  for (const call of calls) turns.push(await cpuPerCall(count, call));
  process.send(turns);
});
process.on('disconnect', () => process.exit());
process.send('ready');
