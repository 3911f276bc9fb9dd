import { APP_GUARD } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { NodeAdapter } from '@nestjs/platform-node';
import { Test } from '@nestjs/testing';
import { McpConnections, McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { afterTest } from './cleanup.js';

export const PLATFORMS = ['express', 'fastify', 'node'];

/** `undefined` for Express, which is Nest's default. */
export const adapterFor = (platform) =>
  platform === 'express' ? undefined : new { fastify: FastifyAdapter, node: NodeAdapter }[platform]();

export function recordingLogger() {
  const lines = [];
  const record =
    (level) =>
    (...parts) =>
      void lines.push(`${level} ${parts.join(' ')}`);
  return {
    lines,
    text: () => lines.join('\n'),
    log: record('log'),
    warn: record('warn'),
    error: record('error'),
  };
}

/** Adds a parameter that means nothing to each request for tools. The direct path leaves such a request to the SDK. */
const LEAVE_TO_SDK = {
  provide: APP_GUARD,
  useValue: {
    canActivate(context) {
      const { body } = context.switchToHttp().getRequest() ?? {};
      if (body?.method === 'tools/list') body.params ??= {};
      if (/^tools\//.test(body?.method) && body.params && typeof body.params === 'object')
        body.params.unknown = true;
      return true;
    },
  },
};

/** A compiled testing module. What is no part of a module's metadata goes to `forRoot`. */
export async function compile({
  providers = [],
  controllers = [],
  modules = [],
  root,
  override = (builder) => builder,
  viaSdk,
  ...options
} = {}) {
  const log = recordingLogger();
  const imports = [root ?? McpToolsModule.forRoot({ basePackages: false, ...options }), ...modules];
  const moduleRef = await override(
    Test.createTestingModule({
      imports,
      providers: viaSdk ? [...providers, LEAVE_TO_SDK] : providers,
      controllers,
    }).setLogger(log),
  ).compile();
  return {
    moduleRef,
    log,
    registry: moduleRef.get(ToolRegistry),
    connections: moduleRef.get(McpConnections),
  };
}

/** An app without HTTP. */
export async function boot(options) {
  const compiled = await compile(options);
  afterTest(() => compiled.moduleRef.close());
  await compiled.moduleRef.init();
  return compiled;
}

/** An app that listens on loopback. `main` does what a `main.ts` would. */
export async function serve({
  platform = 'express',
  adapter,
  main,
  appOptions = {},
  port = 0,
  ...options
} = {}) {
  const compiled = await compile(options);
  const { moduleRef } = compiled;
  const app =
    platform === 'express'
      ? moduleRef.createNestApplication(appOptions)
      : moduleRef.createNestApplication(adapter ?? adapterFor(platform), appOptions);
  return { ...compiled, ...(await startListening(app, port, main)) };
}

/** Has an app listen on loopback until the test ends. */
export async function startListening(app, port, main) {
  let closing;
  const close = () => (closing ??= app.close());
  afterTest(close);
  await main?.(app);
  await app.listen(port, '127.0.0.1');
  const origin = await app.getUrl();
  return { app, close, origin, url: `${origin}/mcp` };
}
