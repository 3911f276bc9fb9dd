import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

serveStdio(() => {
  const server = new McpServer({ name: 'remote', version: '1.0.0' });
  server.registerTool('shout', { inputSchema: z.object({ text: z.string() }) }, ({ text }) => ({
    content: [{ type: 'text', text: text.toUpperCase() }],
  }));
  server.registerTool('count', { outputSchema: z.object({ count: z.number() }) }, () => ({
    content: [],
    structuredContent: { count: 1 },
  }));
  return server;
});
