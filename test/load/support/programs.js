// What a case runs in its child processes: an app with this package, and a bare remote server.
import 'reflect-metadata';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { defineTool, McpToolsModule } from 'nestjs-mcp-tools';

/** The boot's own log lines would only hide the warnings that cases look for. */
const logger = ['warn', 'error'];

class PlainController {
  plain() {
    return 'ok';
  }
}
Get('plain')(
  PlainController.prototype,
  'plain',
  Object.getOwnPropertyDescriptor(PlainController.prototype, 'plain'),
);
Controller()(PlainController);

/** Starts an app that also has the route `GET /plain`. `commands(app)` gives what the case may `ask` for. */
export async function serveApp(
  options,
  { platform = 'fastify', providers, controllers = [], configure, commands } = {},
) {
  class AppModule {}
  const imports = [McpToolsModule.forRoot({ basePackages: false, ...options })];
  Module({ imports, providers, controllers: [PlainController, ...controllers] })(AppModule);
  const app = await (platform === 'fastify'
    ? NestFactory.create(AppModule, new FastifyAdapter(), { logger })
    : NestFactory.create(AppModule, { logger }));
  app.enableShutdownHooks();
  await configure?.(app);
  await app.listen(0, '127.0.0.1');
  return { port: app.getHttpServer().address().port, commands: commands?.(app) };
}

export async function serveHttp(listener) {
  const server = createServer(listener).listen({ port: 0, host: '127.0.0.1', backlog: 8192 });
  await once(server, 'listening');
  return { port: server.address().port };
}

const GREETING = {
  protocolVersion: '2025-11-25',
  capabilities: { tools: {} },
  serverInfo: { name: 'remote', version: '1' },
};

/** Starts a 2025 server with these tools, or those that a function gives for a request. If `onCall(message, response)` gives no result, nothing is sent for it. */
export const serveRemote = (tools, onCall = () => ({ content: [{ type: 'text', text: 'ok' }] })) =>
  serveHttp(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const message = await json(request).catch(() => ({}));
    if (message.id === undefined) return response.writeHead(202).end();
    const known = {
      initialize: GREETING,
      ping: {},
      'tools/list': {
        tools: Array.isArray(tools) ? tools : message.method === 'tools/list' && tools(request),
      },
    };
    const result = known[message.method] ?? (await onCall(message, response));
    if (!result) return;
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  });

/** A tool whose calls wait, with the commands to `count` and to `release` them. */
export function gateTool(name) {
  const waiting = [];
  const execute = () => new Promise((resolve) => waiting.push(resolve));
  return {
    tool: defineTool({ name, inputSchema: { type: 'object' }, execute }),
    commands: {
      count: () => waiting.length,
      release: () => waiting.splice(0).forEach((resolve) => resolve('done')),
    },
  };
}
