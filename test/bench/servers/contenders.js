import { Body, Req, Res } from '@nestjs/common';
import { controller, mcpNest, nest, ours } from './apps.js';
import { SET_UPS } from './set-ups.js';
import { add, asResult } from './workload.js';

export const CONTENDERS = {
  route: (platform, [{ schema }]) =>
    nest(platform, { controllers: [controller((body) => asResult(add(schema.parse(body))), [Body()])] }),

  /** The least that a list can cost: a route that only sends its text. */
  prepared(platform, tools) {
    const listed = tools.map(({ schema, ...tool }) => ({
      ...tool,
      inputSchema: { ...schema.toJSONSchema({ io: 'input' }), $schema: undefined },
    }));
    const tail = Buffer.from(`${JSON.stringify({ tools: listed })}}`);
    const send = ({ id }, reply) => {
      const head = `{"id":${id},"result":`;
      reply
        .hijack()
        .raw.writeHead(200, { 'content-length': head.length + tail.length })
        .write(head);
      reply.raw.end(tail);
    };
    return nest(platform, { controllers: [controller(send, [Body(), Res()])] });
  },

  ours,
  ...SET_UPS,

  /** No two of its schemas are equal. */
  'ours, unlike tools': (platform, tools) =>
    ours(
      platform,
      tools.map((tool) => ({ ...tool, schema: tool.schema.describe(tool.description) })),
    ),

  'mcp-nest': mcpNest,
  'mcp-nest, sessions': (platform, tools) =>
    mcpNest(platform, tools, { transport: { statefulMode: true, enableJsonResponse: true } }),

  async sdk(platform, tools) {
    const { createMcpHandler, McpServer } = await import('@modelcontextprotocol/server');
    const { toNodeHandler } = await import('@modelcontextprotocol/node');
    const build = () => {
      const server = new McpServer({ name: 'bench', version: '1' });
      for (const { name, description, schema } of tools)
        server.registerTool(name, { description, inputSchema: schema }, (input) => asResult(add(input)));
      return server;
    };
    const handle = toNodeHandler(createMcpHandler(build));
    return nest(platform, {
      controllers: [
        controller(
          (request, reply) => handle(request.raw ?? request, reply.raw ?? reply, request.body),
          [Req(), Res()],
        ),
      ],
    });
  },

  async 'fastmcp, sessions'(_platform, tools) {
    const { FastMCP } = await import('fastmcp');
    const quiet = () => {};
    const logger = { debug: quiet, info: quiet, log: quiet, warn: quiet, error: quiet };
    const server = new FastMCP({ name: 'bench', version: '1.0.0', logger, ping: { enabled: false } });
    for (const { name, description, schema } of tools)
      server.addTool({ name, description, parameters: schema, execute: async (input) => add(input) });
    const port = Number(process.env.PORT);
    await server.start({
      transportType: 'httpStream',
      httpStream: { port, host: '127.0.0.1', enableJsonResponse: true },
    });
    return { url: `http://127.0.0.1:${port}/mcp` };
  },
};
