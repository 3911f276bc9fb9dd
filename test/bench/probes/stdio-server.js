import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { add, asResult, toolsOf } from '../servers/workload.js';

serveStdio(() => {
  const server = new McpServer({ name: 'bench', version: '1' });
  for (const { name, schema } of toolsOf(10))
    server.registerTool(name, { inputSchema: schema }, (input) => asResult(add(input)));
  return server;
});
