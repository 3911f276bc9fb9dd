// How each kind of contender is made into a Nest app.
import 'reflect-metadata';
import { Controller, HttpCode, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { add, addMethod, asResult } from './workload.js';

export async function nest(platform, metadata, prepare, port = 0) {
  const adapter =
    platform === 'fastify' ? [new (await import('@nestjs/platform-fastify')).FastifyAdapter()] : [];
  const app = await NestFactory.create({ module: class AppModule {}, ...metadata }, ...adapter, {
    logger: false,
    abortOnError: false,
  });
  await prepare?.(app);
  app.getHttpServer().keepAliveTimeout = 600_000;
  await app.listen(port, '127.0.0.1');
  return { url: `${await app.getUrl()}/mcp`, app };
}

export function controller(method, parameters) {
  class Route {}
  addMethod(Route, 'handle', method, [Post('mcp'), HttpCode(200)], parameters);
  Controller()(Route);
  return Route;
}

/** Each method needs a function of its own, since decorators keep what they know on it. */
const copyOf = (run) => (run.length > 1 ? (input, context) => run(input, context) : (input) => run(input));

/** This package's app. `run` is the body of each tool, and `options` are those of `forRoot`. */
export async function ours(
  platform,
  tools,
  { run = (input) => add(input), prepare, modules = [], port, ...options } = {},
) {
  const { EnableTool, McpToolsModule, Tool } = await import('nestjs-mcp-tools');
  class Tools {}
  for (const { name, description, schema, dto } of tools)
    addMethod(Tools, name, copyOf(run), [Tool({ description, inputSchema: schema })], [], dto && [dto]);
  addTrouble(Tools, () => Tool());
  EnableTool()(Tools);
  const imports = [McpToolsModule.forRoot({ basePackages: false, ...options }), ...modules];
  return nest(platform, { imports, providers: [Tools] }, prepare, port);
}

export async function mcpNest(
  platform,
  tools,
  { run = (input) => asResult(add(input)), prepare, transport = {} } = {},
) {
  const { McpController, McpStrategy, StreamableHttpTransport, Tool } = await import('@rekog/mcp-nest');
  const { Ctx, Payload } = await import('@nestjs/microservices');
  class Tools {}
  const parameters = [Payload(), Ctx()].slice(0, run.length);
  for (const { name, description, schema, dto } of tools)
    addMethod(
      Tools,
      name,
      copyOf(run),
      [Tool({ name, description, parameters: schema })],
      parameters,
      dto && [dto],
    );
  addTrouble(Tools, (name) => Tool({ name, description: name }));
  McpController()(Tools);
  const strategy = new McpStrategy({
    name: 'bench',
    version: '1',
    logging: false,
    transports: [new StreamableHttpTransport(transport)],
  });
  return nest(platform, { controllers: [Tools] }, (app) => {
    prepare?.(app);
    strategy.setHttpAdapter(app.getHttpAdapter());
    app.connectMicroservice({ strategy }, { inheritAppConfig: true });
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
