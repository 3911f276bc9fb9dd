import { Controller, Get, UseGuards } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { defineTool, EnableTool, Prompt } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { envelope, ERAS, post, requestOf, textOf } from '../support/clients.js';
import { hello, overLines, rpc } from '../support/lines.js';
import { answerTo, CAN_BE_ASKED } from '../support/questions.js';
import { aborted, deferred } from '../support/waiting.js';

const JSON_ONLY = { headers: { accept: 'application/json' } };
const tool = (name, execute, options) => defineTool({ name, execute, ...options });
const tools = [
  tool('works', (_input, { progress }) => (progress(1), 'done')),
  tool('asks', (_input, { confirm }) => confirm('Sure?')),
  tool('large', () => 'x'.repeat(100_000)),
  tool('echo', (input, { mcp }) => ({ input, meta: mcp.mcpReq._meta }), { inputSchema: { type: 'object' } }),
  tool('form', (_input, { elicit }) => elicit('Why?', z.object({ why: z.string().optional() }))),
];
const typeOf = ({ headers }) => headers.get('content-type').split(';')[0];
const sessionOf = async (url, capabilities) => ({
  'mcp-session-id': (await post(url, { body: hello('2025-11-25', capabilities) })).headers.get(
    'mcp-session-id',
  ),
});

describe.each(PLATFORMS)('the Accept header on %s', (platform) => {
  const [json, stream] = ['application/json', 'text/event-stream'];

  it.each(ERAS)('decides the type of a %s response', async (era) => {
    const { url } = await serve({ platform, tools });
    for (const [accept, plain, withProgress] of [
      [json, json, json],
      ['Application/JSON; charset=utf-8', json, json],
      ['application/*', json, json],
      ['*/*, text/event-stream;q=0', json, json],
      [stream, stream, stream],
      ['text/*;q=0.1', stream, stream],
      ['application/json; Q=0.0 , */*', stream, stream],
      ['', json, stream],
      ['text/html, *; q=.2, */*; q=.2', json, stream],
      ['text/event-stream;q=0.5,application/json;v=2', json, stream],
    ]) {
      const ask = (...request) => post(url, requestOf(era, ...request), { headers: { accept } });
      const answers = [
        await ask('tools/list'),
        await ask(era === 'modern' ? 'server/discover' : 'ping'),
        await ask('tools/call', { name: 'works' }),
        await ask('tools/call', { name: 'works', _meta: { progressToken: 1 } }),
      ];
      expect([accept, ...answers.map(typeOf)]).toEqual([accept, plain, plain, plain, withProgress]);
      for (const { message } of answers) expect(message).toHaveProperty('result');
      expect(answers[3].messages).toHaveLength(withProgress === json ? 1 : 2);
    }
  });

  it('sends the responses of a batch as an event each to a client that takes only a stream', async () => {
    const { url } = await serve({ platform });
    const answer = await post(url, { body: [rpc(1, 'ping'), rpc(2, 'ping')], headers: { accept: stream } });
    expect([typeOf(answer), answer.text.match(/^data: \{/gm)?.length]).toEqual([stream, 2]);
  });

  it('gives a session to a client that takes only a stream, and refuses one that takes neither', async () => {
    const { url } = await serve({ platform });
    const answer = await post(url, { body: hello('2025-06-18'), headers: { accept: stream } });
    expect([typeOf(answer), answer.headers.has('mcp-session-id')]).toEqual([stream, true]);
    const refused = await post(url, { body: hello('2025-06-18'), headers: { accept: 'text/html' } });
    expect([refused.status, refused.message.error.message]).toEqual([406, expect.stringContaining(json)]);
  });
});

describe('a client that takes only JSON', () => {
  it('is asked in 2026, and told what to change in 2025', async () => {
    const { url } = await serve({ tools });
    const call = (params) =>
      post(url, requestOf('modern', 'tools/call', params, { capabilities: CAN_BE_ASKED }), JSON_ONLY);
    const { message: question } = await call({ name: 'asks' });
    expect(textOf((await call({ name: 'asks', ...answerTo(question) })).message.result)).toBe('true');

    const headers = await sessionOf(url, CAN_BE_ASKED);
    const { message } = await post(url, { headers, body: rpc(1, 'tools/call', { name: 'asks' }) }, JSON_ONLY);
    expect([message.result.isError, textOf(message.result)]).toEqual([
      true,
      expect.stringContaining('Accept'),
    ]);
  });

  it('gets a large batch as one array, within the limit on memory', async () => {
    const { url } = await serve({ tools, limits: { maxPendingBytes: 500_000 } });
    const body = [1, 2, 3].map((id) => rpc(id, 'tools/call', { name: 'large' }));
    // The second round finds the room that the first gave back.
    for (let round = 0; round < 2; round++) {
      const answer = await post(url, { body }, JSON_ONLY);
      expect(typeOf(answer)).toBe('application/json');
      expect(answer.messages.map(({ result, error }) => error?.message ?? textOf(result).length)).toEqual([
        100_000,
        100_000,
        expect.stringContaining('one by one'),
      ]);
    }
  });

  it.each([false, true])(
    'gets no body for a call that it has cancelled (through the SDK: %s)',
    async (viaSdk) => {
      const started = deferred();
      const waits = tool('waits', (_input, { signal }) => (started.resolve(), aborted(signal)));
      const { url } = await serve({ tools: [waits], viaSdk });
      const headers = await sessionOf(url);
      const call = post(url, { headers, body: rpc(1, 'tools/call', { name: 'waits' }) }, JSON_ONLY);
      await started.promise;
      await post(url, {
        headers,
        body: rpc(null, 'notifications/cancelled', { requestId: 1, reason: null }),
      });
      expect(await call).toMatchObject({ status: 202, text: '' });
    },
  );
});

describe.each(PLATFORMS)('a slash after the path on %s', (platform) => {
  const list = requestOf('legacy', 'tools/list');

  it('meets the same middleware, guard and body limit, once each', async () => {
    const seen = [];
    const guard = { canActivate: (context) => 'x-key' in context.switchToHttp().getRequest().headers };
    const { url } = await serve({
      platform,
      tools,
      limits: { maxRequestBytes: 2000 },
      endpoints: [{ decorators: [UseGuards(guard)] }],
      main: (app) => app.use('/mcp', (_request, _response, next) => (seen.push('middleware'), next())),
    });
    const key = { headers: { 'x-key': '1' } };
    expect((await post(`${url}/?a=b/`, list, key)).message.result.tools).toHaveLength(tools.length);
    expect(seen).toEqual(['middleware']);
    expect((await post(`${url}/`, list)).status).toBe(403);
    expect((await post(`${url}/`, requestOf('legacy', 'ping', { a: 'x'.repeat(3000) }), key)).status).toBe(
      413,
    );
  });

  it('follows the global prefix and its exclusions', async () => {
    const { origin } = await serve({
      platform,
      endpoints: [{ path: 'mcp' }, { path: 'inner' }],
      main: (app) => app.setGlobalPrefix('api', { exclude: ['mcp'] }),
    });
    const statuses = ['mcp/', 'api/inner/', 'api/mcp/', 'inner/'].map(async (path) => {
      const headers = { 'content-type': 'application/json' };
      return (await fetch(`${origin}/${path}`, { method: 'POST', headers, body: JSON.stringify(list.body) }))
        .status;
    });
    expect(await Promise.all(statuses)).toEqual([200, 200, 404, 404]);
  });
});

it("shows Fastify's hooks the endpoint's own URL for /mcp/, and leaves other routes strict", async () => {
  @Controller('orders')
  class Orders {
    @Get()
    list() {
      return [];
    }
  }
  const adapter = new FastifyAdapter();
  const seen = [];
  adapter
    .getInstance()
    .addHook('onRequest', async ({ url, routeOptions }) => void seen.push([url, routeOptions.url]));
  const { app, origin } = await serve({ platform: 'fastify', adapter, controllers: [Orders] });
  const injected = await app.inject({ method: 'POST', url: '/mcp/', payload: rpc(1, 'ping') });
  expect([injected.statusCode, seen]).toEqual([200, [['/mcp', '/mcp']]]);
  expect([(await fetch(`${origin}/orders`)).status, (await fetch(`${origin}/orders/`)).status]).toEqual([
    200, 404,
  ]);
});

@EnableTool()
class Prompts {
  @Prompt({ inputSchema: z.object({ topic: z.string().optional() }) })
  write({ topic = 'anything' }) {
    return topic;
  }
}

describe.each(['http', 'http and the SDK', 'stdio'])('null for what is absent, over %s', (via) => {
  async function start(era) {
    const options = { tools, providers: [Prompts], viaSdk: via === 'http and the SDK' };
    const { url, moduleRef } = await (via === 'stdio' ? boot : serve)(options);
    const lines = via === 'stdio' && overLines(moduleRef);
    const exchange = async (request) =>
      lines ? lines.ask(request.body) : (await post(url, request)).message;
    const ask = (method, params, extra) => {
      const request = requestOf(era, method, params ?? {}, { capabilities: CAN_BE_ASKED });
      if (era === 'legacy') request.body.params = params;
      Object.assign(request.body, extra);
      return exchange(request);
    };
    return { ask, exchange };
  }

  it.each(ERAS)('counts as left out in a %s request, and stays where it is data', async (era) => {
    const { ask } = await start(era);
    for (const params of [null, { cursor: null, _meta: null }, { _meta: { progressToken: null } }])
      expect((await ask('tools/list', params, { error: null, result: null })).result.tools).toHaveLength(5);
    const absent = { arguments: null, task: null, requestState: null, inputResponses: null };
    expect(textOf((await ask('tools/call', { name: 'works', ...absent })).result)).toBe('done');
    const prompt = await ask('prompts/get', { name: 'write', arguments: { topic: null } });
    expect(prompt.result.messages[0].content.text).toBe('anything');

    const input = { a: null, b: { _meta: null } };
    const _meta = { progressToken: null, own: null, deep: { a: null } };
    expect(
      (await ask('tools/call', { name: 'echo', arguments: input, _meta })).result.structuredContent,
    ).toEqual({
      input,
      meta: { own: null, deep: { a: null } },
    });
  });

  it('counts as left out in a handshake, but is refused for what is required', async () => {
    const { ask } = await start('legacy');
    expect(await ask('tools/list', {}, { id: null })).toMatchObject({ error: { code: -32600 } });
    expect(await ask('tools/call', { name: null })).toMatchObject({
      error: { message: expect.stringContaining('name') },
    });
    const clientInfo = {
      name: 'a',
      version: '1',
      title: null,
      icons: [{ src: 'https://a.test', sizes: null }],
    };
    for (const capabilities of [
      null,
      { roots: { listChanged: null }, sampling: null, experimental: { a: null } },
    ])
      expect(
        await ask('initialize', { protocolVersion: '2025-11-25', capabilities, clientInfo }),
      ).toHaveProperty('result');
  });

  it('counts as left out in the envelope and the answers of a 2026 client', async () => {
    const { ask } = await start('modern');
    const _meta = {
      ...envelope(null),
      'io.modelcontextprotocol/clientInfo': null,
      'io.modelcontextprotocol/logLevel': null,
    };
    expect(await ask('tools/list', { _meta })).toHaveProperty('result');
    for (const content of [null, { why: null }]) {
      const answer = answerTo(await ask('tools/call', { name: 'form' }), {
        action: 'accept',
        content,
        _meta: null,
      });
      const { result } = await ask('tools/call', { name: 'form', ...answer });
      expect(result.structuredContent).toEqual({ action: 'accept', content: {} });
    }
  });
});

it('takes the answer of a 2025 client that has null for its content and its error', async () => {
  const lines = overLines((await boot({ tools })).moduleRef);
  await lines.ask(hello('2025-11-25', CAN_BE_ASKED));
  const { id } = await lines.ask(rpc(1, 'tools/call', { name: 'asks' }));
  const answer = {
    jsonrpc: '2.0',
    id,
    method: null,
    result: { action: 'accept', content: null },
    error: null,
  };
  expect(textOf((await lines.ask(answer)).result)).toBe('true');
});
