// Every source of tools, crossed with every way to call one. A new source or exit joins these tables.
import { PassThrough } from 'node:stream';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { Body, Controller, Post } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { generateText, stepCountIs, tool } from 'ai';
import { FastMCP } from 'fastmcp';
import { defineTool, EnableTool, getToolContext, RouteTool, Tool } from 'nestjs-mcp-tools';
import { fromAiSdkTools, toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { z } from 'zod';
import { serverHostOf } from '../../lib/server/stdio/bootstrap-stdio.js';
import { LineTransport } from '../../lib/server/stdio/line.transport.js';
import { serveConnection } from '../../lib/server/stdio/serve-connection.js';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, textOf } from '../support/clients.js';
import { modelThatCalls } from '../support/models.js';

const inputSchema = z.object({ word: z.string() });

/** Each gives the app's options for one tool named `say`, which runs `work`. */
const SOURCES = {
  method: (work) => {
    @EnableTool()
    class Tools {
      @Tool({ inputSchema }) say(input) {
        return work(input);
      }
    }
    return { providers: [Tools] };
  },
  route: (work) => {
    @Controller('words')
    class WordsController {
      @Post() @RouteTool({ name: 'say' }) say(@Body('word') word: string) {
        return work({ word });
      }
    }
    return { controllers: [WordsController] };
  },
  function: (work) => ({ tools: [defineTool({ name: 'say', inputSchema, execute: work })] }),
  'AI SDK': (work) => ({ tools: [fromAiSdkTools({ say: tool({ inputSchema, execute: work }) })] }),
  remote: async (work) => {
    const { url } = await serve(SOURCES.function(work));
    return { mcpServers: { far: { url, prefix: '', expose: true } } };
  },
};

const viaClient = (client) => async (args) => textOf(await client.call('say', args));
const viaPromise = (call) => (args) => call(args).then(textOf, ({ message }) => message);

/** The server's own line transport, on pipes. The SDK's stdio framing is the same at both ends. */
function overStdio({ app }, { request }) {
  const [input, output] = [new PassThrough(), new PassThrough()];
  const host = serverHostOf(app);
  const write = async (line) => void output.write(line);
  serveConnection(host, new LineTransport(input, write, host.app.runtime.limits, host.pendingBytes), {
    request,
  });
  return new StdioServerTransport(output, input);
}

/** Each gives a function that calls `say` as the caller, and resolves to the text of the result or the error. */
const EXITS = {
  'HTTP 2026': async ({ url }, { request }) => viaClient(await connect('modern', url, request)),
  'HTTP 2025': async ({ url }, { request }) => viaClient(await connect('legacy', url, request)),
  'stdio 2026': async (app, caller) => viaClient(await connect('modern', overStdio(app, caller))),
  'stdio 2025': async (app, caller) => viaClient(await connect('legacy', overStdio(app, caller))),
  'registry.call': ({ registry }, caller) => viaPromise((args) => registry.call('say', args, caller)),
  'registry.for': ({ registry }, caller) =>
    viaPromise(async (args) => (await registry.for(caller)).call('say', args)),
  'the AI SDK bridge':
    ({ registry }, caller) =>
    async (args) => {
      const model = await modelThatCalls(7, 'say', args);
      const tools = toAiSdkTools(await registry.for(caller));
      await generateText({ model, tools, prompt: 'Go', stopWhen: stepCountIs(2) });
      return model.toolOutput().value;
    },
  'the FastMCP bridge': async ({ registry }, caller) => {
    const server = new FastMCP({ name: 'test', version: '1.0.0', ping: { enabled: false } });
    server.addTool(toFastMCPTool('say', registry.get('say'), { ...caller, asCaller: true }));
    const [near, far] = InMemoryTransport.createLinkedPair();
    const [client, session] = await Promise.all([connect('v1', near), server.connect(far)]);
    afterTest(() => session.close());
    return viaClient(client);
  },
  'the SDK v1 bridge': async ({ registry }, caller) => {
    const server = new McpServer({ name: 'test', version: '1' });
    attachTools(server, registry, { ...caller, asCaller: true });
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    return viaClient(await connect('v1', near));
  },
};

describe.each(Object.keys(SOURCES))('a tool from a %s source', (source) => {
  it.each(Object.keys(EXITS))('meets the guards, the middleware and one event through %s', async (exit) => {
    const [steps, events] = [[], []];
    const guard = {
      canActivate(context) {
        if (!getToolContext(context)) return true;
        steps.push('guard');
        return context.switchToHttp().getRequest().headers.user === 'ann';
      },
    };
    const shout = async (_call, next) => {
      steps.push('middleware');
      return { content: [{ type: 'text', text: textOf(await next()).toUpperCase() }] };
    };
    const { providers = [], ...options } = await SOURCES[source](({ word }) => (steps.push('tool'), word));
    const app = await serve({
      ...options,
      providers: [...providers, { provide: APP_GUARD, useValue: guard }],
      middleware: [shout],
    });
    app.registry.calls$.subscribe((event) => events.push(event));
    const sayAs = async (user) =>
      (await EXITS[exit](app, { request: { headers: { user } } }))({ word: 'hi' });
    // A route's guards are asked ahead of the middleware, and run again when the route is entered.
    const entry = source === 'route' ? ['guard', 'tool'] : ['tool'];

    expect(await sayAs('ann')).toBe('HI');
    expect(steps.splice(0)).toEqual(['guard', 'middleware', ...entry]);
    expect(await sayAs('bo')).toContain('Forbidden resource');
    expect(steps).toEqual(['guard']);

    const shared = {
      name: 'say',
      source: source === 'remote' ? 'far' : 'local',
      via: /^(HTTP|stdio)/.exec(exit)?.[0].toLowerCase() ?? 'process',
      arguments: { word: 'hi' },
    };
    expect(events).toMatchObject([
      { ...shared, outcome: 'ok', request: { headers: { user: 'ann' } } },
      { ...shared, outcome: 'FORBIDDEN', request: { headers: { user: 'bo' } } },
    ]);
  });
});
