import 'reflect-metadata';
import { Body, Controller, HttpCode, Post, Req, Res } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { addEnhancers, ordersControllers } from './orders-app.js';
import { add, addMethod, asResult } from './workload.js';

async function nest(platform, metadata, prepare) {
  const adapter =
    platform === 'fastify' ? [new (await import('@nestjs/platform-fastify')).FastifyAdapter()] : [];
  const app = await NestFactory.create({ module: class AppModule {}, ...metadata }, ...adapter, {
    logger: false,
    abortOnError: false,
  });
  await prepare?.(app);
  app.getHttpServer().keepAliveTimeout = 600_000;
  await app.listen(0, '127.0.0.1');
  return { url: `${await app.getUrl()}/mcp`, app };
}

function controller(method, parameters) {
  class Route {}
  addMethod(Route, 'handle', method, [Post('mcp'), HttpCode(200)], parameters);
  Controller()(Route);
  return Route;
}

async function mcpNest(platform, tools, transport) {
  const { McpController, McpStrategy, StreamableHttpTransport, Tool } = await import('@rekog/mcp-nest');
  const { Payload } = await import('@nestjs/microservices');
  class Tools {}
  for (const { name, description, schema } of tools) {
    addMethod(
      Tools,
      name,
      (input) => asResult(add(input)),
      [Tool({ name, description, parameters: schema })],
      [Payload()],
    );
  }
  addTrouble(Tools, (name) => Tool({ name, description: name }));
  McpController()(Tools);
  const strategy = new McpStrategy({
    name: 'bench',
    version: '1',
    logging: false,
    transports: [new StreamableHttpTransport(transport)],
  });
  return nest(platform, { controllers: [Tools] }, (app) => {
    strategy.setHttpAdapter(app.getHttpAdapter());
    app.connectMicroservice({ strategy });
    return app.startAllMicroservices();
  });
}

/** For the long run: a tool that fails, and one that is slow enough to be aborted. */
function addTrouble(type, decoratorFor) {
  if (!process.env.TROUBLE) return;
  addMethod(type, 'fail', () => Promise.reject(new Error('Failed')), [decoratorFor('fail')]);
  addMethod(type, 'slow', () => new Promise((done) => setTimeout(done, 200, asResult('late'))), [
    decoratorFor('slow'),
  ]);
}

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

  async ours(platform, tools) {
    const { EnableTool, McpToolsModule, Tool } = await import('nestjs-mcp-tools');
    class Tools {}
    for (const { name, description, schema } of tools)
      addMethod(Tools, name, (input) => add(input), [Tool({ description, inputSchema: schema })]);
    addTrouble(Tools, () => Tool());
    EnableTool()(Tools);
    return nest(platform, { imports: [McpToolsModule.forRoot({ basePackages: false })], providers: [Tools] });
  },

  /** No two of its schemas are equal. */
  'ours, unlike tools': (platform, tools) =>
    CONTENDERS.ours(
      platform,
      tools.map((tool) => ({ ...tool, schema: tool.schema.describe(tool.description) })),
    ),

  'rest route': (platform) => nest(platform, { controllers: ordersControllers(10) }, addEnhancers),

  async 'route tool'(platform) {
    const { McpToolsModule, RouteTool } = await import('nestjs-mcp-tools');
    const controllers = ordersControllers(10, (name) => RouteTool({ name }));
    return nest(
      platform,
      { imports: [McpToolsModule.forRoot({ basePackages: false })], controllers },
      addEnhancers,
    );
  },

  'mcp-nest': (platform, tools) => mcpNest(platform, tools, {}),
  'mcp-nest, sessions': (platform, tools) =>
    mcpNest(platform, tools, { statefulMode: true, enableJsonResponse: true }),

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
