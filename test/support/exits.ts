import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { FastMCP } from 'fastmcp';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { attachTools } from 'nestjs-mcp-tools/sdk';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { afterTest } from './cleanup.js';
import { connect, textOf } from './clients.js';

const textOrMessage = (outcome) => outcome.then(textOf, ({ message }) => message);

const viaClient = (client, search) => (name, args) =>
  textOrMessage(
    client.callTool(
      search ? { name: 'call_tool', arguments: { name, arguments: args } } : { name, arguments: args },
    ),
  );

const overHttp = (kind) => ({
  searches: true,
  open: async ({ url, origin }, { search, ...client }) =>
    viaClient(await connect(kind, search ? `${origin}/find` : url, client), search),
});

const overConnection = (protocol) => ({
  searches: true,
  open: async ({ app }, { headers, onElicit, search }) =>
    viaClient(await createMcpTestClient(app, { protocol, request: { headers }, onElicit, search }), search),
});

/** For a bridge that is made from a list. A tool that the list lacks is called through the view, which says why. */
const fromView = (callListed, searches) => ({
  searches,
  open: async ({ registry }, { headers, ...options }) => {
    const view = await registry.for({ request: { headers } });
    return async (name, args) =>
      view.get(name) ? callListed(view, name, args, options) : textOrMessage(view.call(name, args));
  },
});

/** Each `open` gives a function that calls a tool as one user, and resolves to the text of the result or the error. */
export const EXITS = {
  'HTTP 2026': overHttp('modern'),
  'HTTP 2025': overHttp('legacy'),
  'a 2026 connection': overConnection('modern'),
  'a 2025 connection': overConnection('legacy'),
  'registry.call': {
    open:
      ({ registry }, { headers, onElicit }) =>
      (name, args) =>
        textOrMessage(registry.call(name, args, { request: { headers }, onElicit })),
  },
  'registry.for': fromView((view, name, args, { onElicit }) =>
    textOrMessage(view.call(name, args, { onElicit })),
  ),
  'the AI SDK bridge': fromView((view, name, args, { onElicit, search }) => {
    const tools = toAiSdkTools(view, { onElicit, search });
    return textOrMessage(
      search ? tools.call_tool.execute({ name, arguments: args }) : tools[name].execute(args),
    );
  }, true),
  'the FastMCP bridge': fromView(async (view, name, args, { onElicit }) => {
    const server = new FastMCP({ name: 'test', version: '1.0.0', ping: { enabled: false } });
    server.addTool(toFastMCPTool(name, view.get(name)));
    const [near, far] = InMemoryTransport.createLinkedPair();
    const [client, session] = await Promise.all([connect('v1', near, { onElicit }), server.connect(far)]);
    afterTest(() => session.close());
    return viaClient(client)(name, args);
  }),
  'the SDK v1 bridge': fromView(async (view, name, args, { onElicit }) => {
    const server = new McpServer({ name: 'test', version: '1' });
    attachTools(server, view);
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    return viaClient(await connect('v1', near, { onElicit }))(name, args);
  }),
};
