import { createRequire } from 'node:module';
import { jest } from '@jest/globals';
import { Client } from '@modelcontextprotocol/client';
import { Server as V1Server } from '@modelcontextprotocol/sdk/server/index.js';
import { McpServer, Server } from '@modelcontextprotocol/server';
import { Injectable, UseGuards } from '@nestjs/common';
import { APP_GUARD, ApplicationConfig, NestContainer } from '@nestjs/core';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { Module } from '@nestjs/core/injector/module.js';
import {
  ApiExtraModels,
  ApiHideProperty,
  ApiProperty,
  ApiSchema,
  DocumentBuilder,
  SwaggerModule,
} from '@nestjs/swagger';
import { IsString } from 'class-validator';
import { defineTool, EnableTool, Tool, ToolRegistry } from 'nestjs-mcp-tools';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { ChildTransport } from '../lib/client/stdio/child.transport.js';
import { listedType } from '../lib/schema/dto/class-schema.js';
import { mountAheadOfPatterns } from '../lib/nest/own-route.js';
import { linkedPair } from '../lib/testing/linked-pair.js';
import { boot, recordingLogger, serve } from './support/app.js';
import { afterTest } from './support/cleanup.js';
import { post, requestOf } from './support/clients.js';
import { startNode } from './support/processes.js';
import { scriptedRemote } from './support/remotes.js';
import { failureOf, until } from './support/waiting.js';

const info = { name: 'test', version: '1' };

const complaint = (dependency, part) =>
  `${part}, which is missing or has changed in the installed ${dependency}. Update nestjs-mcp-tools`;

/** Hides a property, own or inherited, for one test. */
function hide(holder, name) {
  const own = Object.getOwnPropertyDescriptor(holder, name);
  Object.defineProperty(holder, name, { value: undefined, configurable: true });
  afterTest(() => (own ? Object.defineProperty(holder, name, own) : delete holder[name]));
}

afterEach(() => jest.restoreAllMocks());

describe('the CommonJS build, where a missing export is only undefined', () => {
  /** `change` replaces some exports of a module, for all who require it afterwards. */
  const load = (fault, use = '') =>
    startNode([
      '--input-type=commonjs',
      '--eval',
      `const Module = require('node:module');
      function change(name, changes) {
        const load = Module._load;
        const changed = { ...require(name), __esModule: true, ...changes };
        Module._load = (asked, ...rest) => (asked === name ? changed : load(asked, ...rest));
      }
      ${fault};
      const { defineTool } = require('./dist/cjs/index.js');
      ${use};`,
    ]);
  const CONSTANTS = '@nestjs/common/constants.js';
  const CLIENT = '@modelcontextprotocol/client';
  const USE_DTO = `class Dto {}
    require('class-validator').IsString()(Dto.prototype, 'name');
    defineTool({ name: 't', description: 't', inputSchema: Dto, execute() {} })`;

  it('loads when nothing has changed', async () => {
    expect(await load(`change('${CONSTANTS}', {})`, USE_DTO).exited).toBe(0);
  });

  it.each([
    [
      '@nestjs/common',
      'the constant GUARDS_METADATA',
      `change('${CONSTANTS}', { GUARDS_METADATA: undefined })`,
    ],
    [
      '@nestjs/common',
      'the list under GUARDS_METADATA',
      `change('${CONSTANTS}', { GUARDS_METADATA: 'stale' })`,
    ],
    ['@nestjs/common', 'the metadata of @Body', `change('${CONSTANTS}', { ROUTE_ARGS_METADATA: 'stale' })`],
    [
      '@nestjs/common',
      'the metadata that @All puts on a method',
      `change('@nestjs/common', { All: () => () => {} })`,
    ],
    [
      '@nestjs/core',
      'its ContextId',
      `require('@nestjs/core').ContextIdFactory.getByRequest = () => ({ id: 1 })`,
    ],
    ['zod', '_zod.optout', `change('zod', { z: { ...require('zod').z, optional: (inner) => inner } })`],
  ])('does not load when %s changes %s', async (dependency, part, fault) => {
    const child = load(fault);
    expect(await child.exited).toBe(1);
    expect(child.stderr).toContain(complaint(dependency, part));
  });

  it.each([
    ['Client._onresponse', `require('${CLIENT}').Client.prototype._onresponse = undefined`],
    ['_authProvider.token', `change('${CLIENT}', { SSEClientTransport: class {} })`],
  ])('boots no app with a remote server when the client changes %s', async (part, fault) => {
    const boot = `const { McpToolsModule } = require('./dist/cjs/index.js');
      const mcpServers = { far: { transport() {} } };
      const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers })];
      require('@nestjs/core').NestFactory.createApplicationContext({ module: class App {}, imports })`;
    const child = load(fault, boot);
    expect(await child.exited).toBe(1);
    expect(child.stderr).toContain(complaint(CLIENT, part));
  });

  it('does not take a file that has moved in class-transformer for a missing package', async () => {
    const moved = `const load = Module._load;
      Module._load = (name, ...rest) => load(name.replace('cjs/storage', 'cjs/moved'), ...rest)`;
    const child = load(moved, USE_DTO);
    expect(await child.exited).toBe(1);
    expect(child.stderr).toContain(complaint('class-transformer', 'class-transformer/cjs/storage'));
  });

  it('takes no DTO when the executor of class-validator has moved', async () => {
    const moved = `const load = Module._load;
      Module._load = (name, ...rest) => load(name.replace('cjs/validation/', 'cjs/moved/'), ...rest)`;
    const child = load(moved, USE_DTO);
    expect(await child.exited).toBe(1);
    expect(child.stderr).toContain(complaint('class-validator', 'ValidationExecutor.execute'));
  });
});

describe('the boot', () => {
  it.each([
    ['@nestjs/core', 'NestContainer', 'bindGlobalScope', NestContainer],
    ['@nestjs/core', 'ApplicationConfig', 'getGlobalRequestGuards', ApplicationConfig],
    ['@nestjs/core', 'InstanceWrapper', 'isTransient', InstanceWrapper],
    ['@modelcontextprotocol/server', 'Server', '_getRequestHandler', Server],
    ['@modelcontextprotocol/server', 'McpServer', 'toolInputSchemaJson', McpServer],
  ])('stops when %s has no %s.%s', async (dependency, owner, name, { prototype }) => {
    hide(prototype, name);
    await expect(serve()).rejects.toThrow(complaint(dependency, `${owner}.${name}`));
  });

  it('stops a traced app when the SDK keeps its instrumentation somewhere else', async () => {
    Object.defineProperty(Server.prototype, '_serverInfo', {
      configurable: true,
      set() {
        Object.defineProperty(this, '_instrumentation', { get() {}, set() {} });
      },
    });
    afterTest(() => delete Server.prototype._serverInfo);
    await expect(serve({ openTelemetry: true })).rejects.toThrow(
      complaint('@modelcontextprotocol/server', 'Server._instrumentation.receive'),
    );
  });

  it("stops when Nest keeps a tool's guards somewhere else", async () => {
    @Injectable()
    class Guard {
      canActivate = () => false;
    }
    @EnableTool()
    class Tools {
      @UseGuards(Guard) @Tool() t() {}
    }
    jest.spyOn(Module.prototype, 'injectables', 'get').mockReturnValue(new Map());
    await expect(boot({ providers: [Tools] })).rejects.toThrow(
      complaint('@nestjs/core', 'Module.injectables'),
    );
  });

  const express = (router) => ({ getType: () => 'express', getInstance: () => ({ router }) });

  it('stops when Express has no route stack', () => {
    expect(() => mountAheadOfPatterns(express({}), recordingLogger())).toThrow(
      complaint('express', 'app.router.stack'),
    );
  });

  it("warns when it cannot find the endpoint in Express's stack, and only then", async () => {
    const log = recordingLogger();
    mountAheadOfPatterns(express({ stack: [{ route: { path: '/mcp' } }] }), log);
    expect(log.text()).toContain(complaint('express', 'app.router.stack'));
    expect((await serve()).log.text()).not.toContain('relies on');
  });

  it('stops when the storage of class-transformer is not the one that its decorators fill', () => {
    const { defaultMetadataStorage } = createRequire(import.meta.url)('class-transformer/cjs/storage');
    jest.spyOn(defaultMetadataStorage, 'getStrategy').mockReturnValue('none');
    class Dto {
      @IsString() name: string;
    }
    expect(() => defineTool({ name: 't', description: 't', inputSchema: Dto, execute() {} })).toThrow(
      complaint('class-transformer', 'class-transformer/cjs/storage'),
    );
  });

  it('stops when class-transformer keeps what @Type says somewhere else', () => {
    hide(
      createRequire(import.meta.url)('class-transformer/cjs/storage').defaultMetadataStorage,
      '_typeMetadatas',
    );
    expect(() => listedType(class Dto {})).toThrow(
      complaint('class-transformer', 'MetadataStorage._typeMetadatas'),
    );
  });
});

it('attachTools refuses a v1 Server that keeps its handlers somewhere else', async () => {
  const server = Object.assign(new V1Server(info), { _requestHandlers: new Map() });
  const { registry } = await boot();
  expect(() => attachTools(server, registry)).toThrow(
    complaint('@modelcontextprotocol/sdk', 'Server._requestHandlers'),
  );
});

describe('what cannot be checked at run time still holds:', () => {
  it('Swagger leaves the endpoint out, and gives a field its description', async () => {
    class Dto {
      @ApiProperty({ description: 'Who to greet' }) @IsString() name: string;
    }
    const tool = defineTool({ name: 't', description: 't', inputSchema: Dto, execute() {} });
    const { app, registry } = await serve({ tools: [tool] });
    expect(SwaggerModule.createDocument(app, new DocumentBuilder().build()).paths).toEqual({});
    expect(JSON.stringify(registry.get('t').inputSchema)).toContain('Who to greet');
  });

  it("Swagger's decorators store a class's fields, its hidden ones, its name and its extra models", () => {
    @ApiSchema({ name: 'Renamed' })
    class Extra {
      @ApiProperty() id: number;
    }
    @ApiExtraModels(Extra)
    class Dto {
      @ApiProperty({ allOf: [{ $ref: '#/components/schemas/Renamed' }] }) extra: unknown;
      @ApiProperty({ type: Object }) written: unknown;
      @ApiProperty() guessed: unknown;
      @ApiHideProperty() @IsString() hidden: string;
    }
    expect(listedType(Dto).json.properties).toEqual({
      extra: { type: 'object', properties: { id: { type: 'number' } }, required: ['id'] },
      written: { type: 'object' },
      guessed: {},
    });
  });

  it('Nest installs no global filter before the global guards exist', async () => {
    let early;
    const guard = {
      provide: APP_GUARD,
      inject: [ToolRegistry],
      useFactory: async (registry) => {
        await new Promise(setImmediate);
        early = await failureOf(registry.call('t'));
        return { canActivate: () => false };
      },
    };
    const tools = [defineTool({ name: 't', description: 't', execute: () => 'ran' })];
    const { registry } = await boot({ tools, providers: [guard] });
    expect(early.code).toBe('NOT_READY');
    expect((await failureOf(registry.call('t'))).code).toBe('FORBIDDEN');
  });

  it('the SDK compares mirrored headers with the schema that toolInputSchemaJson gives', async () => {
    const inputSchema = { type: 'object', properties: { a: { type: 'integer', 'x-mcp-header': 'A' } } };
    const tools = [defineTool({ name: 't', description: 't', inputSchema, execute: () => 'ran' })];
    const { url } = await serve({ tools });
    const request = requestOf('modern', 'tools/call', { name: 't', arguments: { a: 1 } });
    expect((await post(url, request, { headers: { 'mcp-param-a': '1' } })).status).toBe(200);
    expect((await post(url, request, { headers: { 'mcp-param-a': '2' } })).status).toBe(400);
  });

  it('the SDK lists the tools of a server that has not declared them', async () => {
    const initialize = () => ({ protocolVersion: '2025-11-25', capabilities: {}, serverInfo: info });
    const { url } = await scriptedRemote({ initialize });
    const { registry } = await boot({ mcpServers: { far: { url, required: true } } });
    expect(registry.list().map(({ name }) => name)).toEqual(['far__t']);
  });

  it('the SDK hands relatedRequestId to the transport untouched', async () => {
    const [near, far] = linkedPair();
    await new Server(info).connect(far);
    const client = new Client(info, { versionNegotiation: { mode: 'legacy' } });
    afterTest(() => client.close());
    await client.connect(near);
    const send = jest.spyOn(near, 'send');
    await client.ping({ relatedRequestId: 0 });
    expect(send.mock.calls[0][1].relatedRequestId).toBe(0);
  });

  it('the SDK takes ChildTransport for stdio, where silence after the probe means a 2025 server', async () => {
    const result = { protocolVersion: '2025-11-25', capabilities: {}, serverInfo: info };
    const server = `require('node:readline').createInterface(process.stdin).on('line', (line) => {
      const { id, method } = JSON.parse(line);
      if (method === 'initialize') console.log(JSON.stringify({ jsonrpc: '2.0', id, result: ${JSON.stringify(result)} }));
    })`;
    const client = new Client(info, { versionNegotiation: { mode: 'auto', probe: { timeoutMs: 50 } } });
    afterTest(() => client.close());
    await client.connect(new ChildTransport({ command: process.execPath, args: ['--eval', server] }, 10_000));
    expect(client.getProtocolEra()).toBe('legacy');
  });
});

describe("oidc-provider's AsyncLocalStorage", () => {
  it('is disabled once no sign-in is under way', async () => {
    const { openShop } = await import('./support/shop.js');
    const { newClient } = await import('./support/oauth-by-hand.js');
    const { default: storage } = await import('oidc-provider/lib/helpers/als.js');
    const [run, disable] = [jest.spyOn(storage, 'run'), jest.spyOn(storage, 'disable')];
    await (await newClient((await openShop()).origin)).signIn();
    await until(() => disable.mock.invocationCallOrder.at(-1) > run.mock.invocationCallOrder.at(-1));
  });
});
