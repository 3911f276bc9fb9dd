import { jest } from '@jest/globals';
import { defineTool, McpToolAdapter } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { listed } from '../support/remotes.js';
import { aborted, deferred, failureOf, never } from '../support/waiting.js';

const NOT_READY = expect.objectContaining({ code: 'NOT_READY' });
const names = (adapter) => adapter.list().map(({ name }) => name);

function plainClient(tools = [listed('search')]) {
  return {
    listTools: jest.fn(async () => ({ tools })),
    callTool: jest.fn(async () => ({ content: [] })),
    close: jest.fn(),
  };
}

describe.each(CLIENTS)('McpToolAdapter over a %s client', (kind) => {
  it('lists, calls, maps errors, and passes on progress and an abort', async () => {
    const started = deferred();
    const { url } = await serve({
      tools: [
        defineTool({
          name: 'double',
          inputSchema: z.object({ n: z.number() }),
          execute: ({ n }) => ({ n: 2 * n }),
        }),
        defineTool({
          name: 'fail',
          execute: () => ({ content: [{ type: 'text', text: 'No' }], isError: true }),
        }),
        defineTool({
          name: 'wait',
          execute: (_input, context) => (started.resolve(context), context.progress(1), never()),
        }),
      ],
    });
    const client = await connect(kind, url);
    const adapter = await new McpToolAdapter(client).initialize();
    expect(names(adapter)).toEqual(['double', 'fail', 'wait']);
    expect(await adapter.get('double').execute({ n: 2 })).toEqual({
      content: [{ type: 'text', text: '{"n":4}' }],
      structuredContent: { n: 4 },
    });
    expect(await failureOf(adapter.call('fail'))).toMatchObject({
      code: 'MCP_TOOL_ERROR',
      content: [{ text: 'No' }],
    });

    const controller = new AbortController();
    expect(
      (
        await failureOf(
          adapter.call('wait', {}, { signal: controller.signal, onProgress: () => controller.abort() }),
        )
      ).code,
    ).toBe('ABORTED');
    await aborted((await started.promise).signal);
    await client.close();
    expect((await failureOf(adapter.call('fail'))).code).toBe('UNAVAILABLE');
  });
});

describe('McpToolAdapter', () => {
  it('goes from new to closed, and works only when ready', async () => {
    const adapter = new McpToolAdapter(plainClient());
    const expectIdle = async (state) => {
      expect(adapter.state).toBe(state);
      for (const use of [() => adapter.list(), () => adapter.get('search'), () => adapter.getToolCallbacks()])
        expect(use).toThrow(NOT_READY);
      await expect(adapter.call('search')).rejects.toEqual(NOT_READY);
    };
    await expectIdle('new');
    const initializing = adapter.initialize();
    await expectIdle('initializing');
    expect([await initializing, adapter.state]).toEqual([adapter, 'ready']);
    await adapter.close();
    await expectIdle('closed');
    await expect(adapter.initialize()).rejects.toEqual(NOT_READY);
  });

  it('initializes once, and closes its client once', async () => {
    const client = plainClient();
    const adapter = new McpToolAdapter(client);
    await Promise.all([adapter.initialize(), adapter.initialize()]);
    await adapter.initialize();
    adapter.changes$.subscribe(() => adapter.close());
    await Promise.all([adapter.close(), adapter.close()]);
    expect([client.listTools.mock.calls, client.close.mock.calls]).toEqual([[[]], [[]]]);
  });

  it('stays closed when it is closed while initializing', async () => {
    const adapter = new McpToolAdapter({ ...plainClient(), close: undefined });
    const [failure] = await Promise.all([failureOf(adapter.initialize()), adapter.close()]);
    expect([failure, adapter.state]).toEqual([NOT_READY, 'closed']);
  });

  it.each([
    [[listed('a'), { description: 'x' }], /entry 2 of its list has no name/],
    [[listed('a'), listed('a')], /duplicate of "a"/],
  ])('refuses a bad list, and keeps nothing of it (%#)', async (tools, message) => {
    const client = plainClient(tools);
    const adapter = new McpToolAdapter(client);
    await expect(adapter.initialize()).rejects.toThrow(message);
    expect(() => adapter.list()).toThrow(NOT_READY);
    client.listTools.mockResolvedValue({ tools: [listed('b')] });
    expect(names(await adapter.initialize())).toEqual(['b']);
  });

  it('sends nothing for an aborted signal, an excluded tool, bad arguments, or after close', async () => {
    const client = plainClient([
      listed('search', { inputSchema: { type: 'object', properties: { q: { type: 'string' } } } }),
      listed('drop'),
    ]);
    const adapter = await new McpToolAdapter(client, { exclude: ['dr*'] }).initialize();
    const search = adapter.get('search');
    const codes = [];
    for (const call of [
      () => adapter.call('search', {}, AbortSignal.abort()),
      () => adapter.call('drop'),
      () => search.execute({ q: 1 }),
      () => adapter.close().then(() => search.execute()),
    ]) {
      codes.push((await failureOf(call())).code);
    }
    expect(codes).toEqual(['ABORTED', 'TOOL_NOT_FOUND', 'INVALID_ARGUMENTS', 'NOT_READY']);
    expect(client.callTool).not.toHaveBeenCalled();
  });

  it('adds nothing to a request', async () => {
    const client = plainClient([
      listed('search', { inputSchema: { type: 'object', properties: { page: { default: 1 } } } }),
    ]);
    await (
      await new McpToolAdapter(client).initialize()
    ).call('search', { q: 'tea' }, { auth: { token: 'mine' } });
    expect(client.callTool.mock.calls).toEqual([
      [{ name: 'search', arguments: { q: 'tea' } }, { signal: expect.any(AbortSignal) }],
    ]);
  });

  it('reads every page, caps results, and leaves a registry when it closes', async () => {
    const client = {
      listTools: async ({ cursor } = {}) =>
        cursor ? { tools: [listed('large')] } : { tools: [listed('small')], nextCursor: '2' },
      callTool: async ({ name }) => ({
        content: [{ type: 'text', text: name.repeat(name === 'large' ? 100 : 1) }],
      }),
    };
    const adapter = await new McpToolAdapter(client, { name: 'crm', maxResultBytes: 100 }).initialize();
    const { registry } = await boot({ tools: [adapter] });
    expect(registry.list({ source: 'crm' })).toHaveLength(2);
    expect(textOf(await registry.call('small'))).toBe('small');
    expect((await failureOf(registry.call('large'))).code).toBe('RESULT_TOO_LARGE');
    await adapter.close();
    expect(registry.list()).toEqual([]);
  });
});
