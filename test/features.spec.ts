import { jest } from '@jest/globals';
import { Controller, Get, Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost, NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ESLint } from 'eslint';
import {
  defineTool,
  EnableTool,
  McpToolsModule,
  Resource,
  RouteTool,
  textOf,
  ToolCallbackProvider,
  ToolRegistry,
} from 'nestjs-mcp-tools';
import { MissingCapability, ShutDown } from '../lib/call/tool.error.js';
import { boot, serve } from './support/app.js';
import { afterTest } from './support/cleanup.js';
import { connect } from './support/clients.js';

describe('the boot of the features', () => {
  it("puts the routes' hook ahead of the app's, however long the settings take", async () => {
    let hookAdded;
    const afterHook = new Promise((resolve) => (hookAdded = resolve));
    const seen = [];
    @Controller()
    class Routes {
      @Get('a')
      @RouteTool({ name: 'a' })
      a() {
        return 'ran';
      }
    }
    @Injectable()
    class Auth {
      constructor(@Inject(HttpAdapterHost) host, @Inject('CONFIG') _config) {
        host.httpAdapter
          .getInstance()
          .addHook('onRequest', async ({ auth }) => void seen.push(auth?.clientId));
        hookAdded({});
      }
    }
    const module = {
      module: class App {},
      imports: [McpToolsModule.forRootAsync({ basePackages: false, useFactory: () => afterHook })],
      controllers: [Routes],
      providers: [Auth, { provide: 'CONFIG', useFactory: () => new Promise(setImmediate) }],
    };
    const app = await NestFactory.create(module, new FastifyAdapter(), {
      logger: false,
      abortOnError: false,
    });
    afterTest(() => app.close());
    await app.init();
    const auth = { token: 't', clientId: 'me', scopes: [] };
    expect(textOf(await app.get(ToolRegistry).call('a', {}, { auth }))).toBe('ran');
    expect(seen).toEqual(['me']);
  });

  it("stops at a wrong resource before the app's own hooks have opened anything", async () => {
    const onModuleInit = jest.fn();
    @EnableTool()
    class Twins {
      @Resource({ uri: 'x://a' })
      a() {}
      @Resource({ uri: 'x://a' })
      b() {}
    }
    const providers = [Twins, { provide: 'POOL', useValue: { onModuleInit } }];
    const module = {
      module: class App {},
      imports: [McpToolsModule.forRoot({ basePackages: false })],
      providers,
    };
    await expect(
      NestFactory.createApplicationContext(module, { logger: false, abortOnError: false }),
    ).rejects.toThrow('both declare the resource');
    expect(onModuleInit).not.toHaveBeenCalled();
  });

  it('does not keep a provider that injects the local tools waiting for a remote server', async () => {
    let built;
    const afterProvider = new Promise((resolve) => (built = resolve));
    const { url } = await serve({ tools: [defineTool({ name: 'hi', execute: () => 'hi' })] });
    const { registry } = await boot({
      mcpServers: { far: { url, required: true, headers: () => afterProvider } },
      providers: [{ provide: 'TOKENS', inject: [ToolCallbackProvider], useFactory: () => built({}) }],
    });
    expect(textOf(await registry.call('far__hi'))).toBe('hi');
  });

  it("serves the registry that a test has put in place of the app's", async () => {
    const fake = new ToolRegistry();
    fake.register(defineTool({ name: 'fake', execute: () => '' }));
    const { url } = await serve({
      tools: [defineTool({ name: 'real', execute: () => '' })],
      override: (builder) => builder.overrideProvider(ToolRegistry).useValue(fake),
    });
    const { tools } = await (await connect('modern', url)).listTools();
    expect(tools.map(({ name }) => name)).toEqual(['fake']);
  });
});

describe('the import rules', () => {
  const eslint = new ESLint({
    overrideConfig: {
      languageOptions: { parserOptions: { projectService: false } },
      rules: { '@typescript-eslint/no-floating-promises': 'off', 'local/no-import-cycle': 'off' },
    },
  });

  it.each([
    ['server', "import '../features/tasks/task.js';", true],
    ['server', "void import('../features/tasks/task.js');", true],
    ['server', "void import('../mcp-tools.features.js');", true],
    ['features/search', "import '../tasks/task.js';", true],
    ['features/search', "void import('../../features/tasks/task.js');", true],
    ['features/search', "import '../content/content.feature.js';", false],
    ['features/search', "void import('../../server/peer.js');", false],
  ])('in %s, of %s refuse: %s', async (folder, code, isRefused) => {
    const [{ messages }] = await eslint.lintText(code, { filePath: `lib/${folder}/new.ts` });
    expect(messages.map(({ ruleId }) => ruleId)).toEqual(
      isRefused ? [expect.stringMatching(/^no-restricted-/)] : [],
    );
  });
});

it("knows the package's own errors when a test runner has loaded their file twice", async () => {
  jest.resetModules();
  const copy = await import('../lib/call/tool.error.js');
  const error = new copy.MissingCapability('No.', { elicitation: {} });
  expect(copy.MissingCapability).not.toBe(MissingCapability);
  expect([error instanceof MissingCapability, error instanceof ShutDown]).toEqual([true, false]);
});
