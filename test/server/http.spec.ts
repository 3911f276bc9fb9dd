import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import fastifyCompress from '@fastify/compress';
import { Controller, Post, UseGuards, VersioningType } from '@nestjs/common';
import compression from 'compression';
import { defineTool, ToolError } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { CLIENTS, connect, ERAS, post, requestOf, send, textOf } from '../support/clients.js';
import { aborted, deferred, failureOf, never, until } from '../support/waiting.js';

const echo = defineTool({
  name: 'echo',
  inputSchema: z.object({ text: z.string() }),
  execute: ({ text }) => text,
});
const echoing = (text, era = 'legacy') => requestOf(era, 'tools/call', { name: 'echo', arguments: { text } });

/** A tool that reports progress, and then waits to be released. */
function held(name = 'held', options = {}) {
  const [started, release] = [deferred(), deferred()];
  const tool = defineTool({
    name,
    ...options,
    execute: (_input, context) => (started.resolve(context), context.progress(1, 2), release.promise),
  });
  return { tool, started: started.promise, release: release.resolve };
}

describe.each(PLATFORMS)('the endpoint on %s', (platform) => {
  const start = (options) => serve({ platform, tools: [echo], ...options });

  it.each(ERAS)(
    'works for a %s client under a prefix, versioning, CORS and compression, with no body parser',
    async (era) => {
      const { tool, release } = held();
      const { origin, log } = await start({
        tools: [echo, tool],
        appOptions: { bodyParser: false },
        main: async (app) => {
          app
            .setGlobalPrefix('api')
            .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' })
            .enableCors();
          await (platform === 'fastify'
            ? app.register(fastifyCompress, { threshold: 0 })
            : app.use(compression({ threshold: 0 })));
        },
      });
      const url = `${origin}/api/mcp`;
      expect(log.text()).toContain('MCP endpoint: /api/mcp');
      const client = await connect(era, url);
      expect(textOf(await client.call('echo', { text: 'hi' }))).toBe('hi');
      // It ends only if the progress is flushed while the tool still runs.
      expect(textOf(await client.call('held', {}, { onprogress: () => release('done') }))).toBe('done');
      const { headers } = await post(
        url,
        requestOf(era, 'tools/call', { name: 'held', _meta: { progressToken: 1 } }),
        { headers: { origin: 'http://localhost:1' } },
      );
      expect([headers.get('content-type'), headers.get('access-control-allow-origin')]).toEqual([
        'text/event-stream',
        '*',
      ]);
    },
  );

  it('takes megabytes of text split inside characters, and leaves the limit of other routes alone', async () => {
    @Controller('other')
    class Other {
      @Post() take() {}
    }
    const { url, origin } = await start({ controllers: [Other] });
    const text = '茶🍵'.repeat(200_000);
    const bytes = Buffer.from(JSON.stringify(echoing(text).body));
    const request = httpRequest(url, { method: 'POST', headers: { 'content-type': 'application/json' } });
    for (let at = 0; at < bytes.length; at += 10_007)
      await new Promise((sent) => request.write(bytes.subarray(at, at + 10_007), sent));
    const [response] = await once(request.end(), 'response');
    expect(textOf(JSON.parse(await readText(response)).result) === text).toBe(true);
    expect(
      await send(`${origin}/other`, echoing(text)).then(
        ({ status }) => status,
        ({ cause }) => (/EPIPE|ECONNRESET/.test(cause.code) ? 413 : cause),
      ),
    ).toBe(413);
  });

  it.each([
    ['5 MB', () => echoing('x'.repeat(5_000_000)), 413, -32600, /too large/],
    [
      'JSON 10,000 deep',
      () => ({
        body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${'['.repeat(10_000)}${']'.repeat(10_000)}}`,
      }),
      400,
      -32600,
      /nested too deeply/,
    ],
    ['broken JSON', () => ({ body: '{"jsonrpc":' }), 400, -32700, /not valid JSON/],
    [
      'a form',
      () => ({ body: 'a=1', headers: { 'content-type': 'application/x-www-form-urlencoded' } }),
      415,
      -32000,
      /application\/json/,
    ],
  ])(
    'refuses %s with a JSON-RPC error that names the cause',
    async (_kind, request, status, code, message) => {
      const { url } = await start();
      expect(await post(url, request())).toMatchObject({
        status,
        message: { jsonrpc: '2.0', error: { code, message: expect.stringMatching(message) } },
      });
      expect((await post(url, echoing('still here'))).status).toBe(200);
    },
  );

  it('has limits that can be set', async () => {
    const { url } = await start({ limits: { maxRequestBytes: 500, maxDepth: 2 } });
    expect((await post(url, echoing('x'.repeat(500)))).status).toBe(413);
    expect((await post(url, echoing([['x']]))).status).toBe(400);
  });

  it('checks the Origin, and the Host when asked to', async () => {
    const { url } = await start({
      server: { allowedOrigins: ['https://app.example'], allowedHosts: ['127.0.0.1'] },
    });
    const statusFor = async (headers) => {
      const request = httpRequest(url, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...headers },
      });
      const [response] = await once(request.end(JSON.stringify(echoing('').body)), 'response');
      return response.resume().statusCode;
    };
    for (const origin of ['http://localhost:5173', 'https://app.example'])
      expect(await statusFor({ origin })).toBe(200);
    for (const origin of ['https://other.example', 'http://app.example', 'null'])
      expect(await statusFor({ origin })).toBe(403);
    expect(await statusFor({ host: 'other.example' })).toBe(403);
  });

  it.each(ERAS)('answers an unknown or unexposed tool with -32602 (%s)', async (era) => {
    const client = await connect(era, (await start({ tools: [held('inner', { expose: false }).tool] })).url);
    expect(await client.names()).toEqual([]);
    for (const name of ['inner', 'nope']) expect((await failureOf(client.call(name))).code).toBe(-32602);
  });

  it('ends a session for a client that sends a Content-Type with every request', async () => {
    const { url } = await start();
    const headers = { 'mcp-session-id': (await connect('legacy', url)).transport.sessionId };
    expect((await send(url, { headers }, { method: 'DELETE' })).status).toBe(200);
  });

  it.each(ERAS)('sends only JSON, whatever a tool throws or returns (%s)', async (era) => {
    const content = [{ type: 'text', text: 1n }];
    const tools = [
      defineTool({ name: 'throws', execute: () => Promise.reject(new ToolError('No', { content })) }),
      defineTool({
        name: 'returns',
        outputSchema: z.object({ resultType: z.string() }),
        execute: () => ({ resultType: 'input_required', requestState: 's', hash: 'x' }),
      }),
    ];
    const client = await connect(era, (await start({ tools })).url);
    expect(await client.call('throws')).toMatchObject({ isError: true, content: [{ text: '1' }] });
    expect(textOf(await client.call('returns'))).toBe('{"resultType":"input_required"}');
  });

  it('gives each of many large lists at once its own id', async () => {
    const { url } = await start({ tools: [held('t', { description: 'x'.repeat(500_000) }).tool] });
    const ids = Array.from({ length: 40 }, (_, index) => '茶'.repeat(index));
    for (const round of [ids, ids.toReversed()]) {
      const answers = await Promise.all(
        round.map((id) => post(url, requestOf('modern', 'tools/list', {}, { id }))),
      );
      expect(answers.map(({ message }) => message.id)).toEqual(round);
    }
  });

  it('times out a tool that never returns', async () => {
    const { tool, started } = held();
    const client = await connect('modern', (await start({ tools: [tool], limits: { timeoutMs: 50 } })).url);
    expect(await client.call('held')).toMatchObject({
      isError: true,
      content: [{ text: 'Tool "held" timed out after 50 ms.' }],
    });
    expect((await started).signal.aborted).toBe(true);
  });

  it.each(ERAS)('aborts the signal when a %s client disconnects', async (era) => {
    const { tool, started } = held();
    const controller = new AbortController();
    const sending = failureOf(
      post((await start({ tools: [tool] })).url, requestOf(era, 'tools/call', { name: 'held' }), {
        signal: controller.signal,
      }),
    );
    const { signal } = await started;
    controller.abort();
    await sending;
    expect((await aborted(signal)).code).toBe('ABORTED');
  });

  it.each(CLIENTS)('takes a cancellation from, and announces a change to, a %s client', async (kind) => {
    const { tool, started } = held();
    const { url, registry } = await start({ tools: [tool] });
    const client = await connect(kind, url);
    const controller = new AbortController();
    await failureOf(
      client.call('held', {}, { signal: controller.signal, onprogress: () => controller.abort() }),
    );
    expect((await aborted((await started).signal)).code).toBe('ABORTED');

    await (kind === 'modern' ? client.listen({ toolsListChanged: true }) : until(client.streams));
    registry.register(echo);
    await until(() => client.notices.some(({ method }) => method === 'notifications/tools/list_changed'));
    expect(await client.names()).toEqual(['echo', 'held']);
  });

  it('caps the open streams, and frees the place of one that closes', async () => {
    const { url } = await start({ limits: { maxStreams: 1 } });
    const listen = (init) =>
      send(
        url,
        requestOf('modern', 'subscriptions/listen', { notifications: { toolsListChanged: true } }),
        init,
      );
    const controller = new AbortController();
    const first = await listen({ signal: controller.signal });
    expect([first.status, (await listen()).status, (await post(url, echoing(''))).status]).toEqual([
      200, 503, 200,
    ]);
    controller.abort();
    await until(async () => (await listen()).status === 200);
  });

  it('gives running calls a bounded time at close, and ends open streams', async () => {
    const [quick, stuck] = [held('quick'), held('stuck')];
    const { url, close } = await start({ tools: [quick.tool, stuck.tool], limits: { shutdownMs: 1500 } });
    const [modern, legacy] = [await connect('modern', url), await connect('legacy', url)];
    const { closed } = await modern.listen({ toolsListChanged: true });
    await until(legacy.streams);
    const calls = [modern.call('quick'), legacy.call('stuck')];
    await Promise.all([quick.started, stuck.started]);

    const closing = close();
    await until(async () => (await post(url, requestOf('legacy', 'ping'))).status === 503);
    quick.release('finished');
    expect((await Promise.all(calls)).map(textOf)).toEqual([
      'finished',
      'The server shut down before the call finished.',
    ]);
    await Promise.all([closing, closed]);
  });

  it('sends the whole of a large result that is ready as the app closes', async () => {
    const started = deferred();
    const text = 'x'.repeat(24_000_000);
    const execute = () => (started.resolve(), sleep(50, text));
    const { url, close } = await start({
      tools: [defineTool({ name: 't', execute })],
      limits: { maxResultBytes: 30_000_000 },
    });
    const answer = post(url, requestOf('legacy', 'tools/call', { name: 't' }));
    await started.promise.then(close);
    expect(textOf((await answer).message.result)).toHaveLength(text.length);
  });

  it('can be several, each with its own tools and guards', async () => {
    const tagged = (tag) => defineTool({ name: tag, tags: [tag], execute: never });
    const guard = { canActivate: (context) => context.switchToHttp().getRequest().headers.key === 'k' };
    const { origin } = await start({
      tools: [tagged('shop'), tagged('admin')],
      endpoints: [{ tags: ['shop'] }, { path: 'admin/mcp', tags: ['admin'], decorators: [UseGuards(guard)] }],
    });
    const shop = await connect('modern', `${origin}/mcp`);
    expect(await shop.names()).toEqual(['shop']);
    expect((await failureOf(shop.call('admin'))).code).toBe(-32602);
    expect((await post(`${origin}/admin/mcp`, requestOf('legacy', 'tools/list'))).status).toBe(403);
    expect(await (await connect('legacy', `${origin}/admin/mcp`, { headers: { key: 'k' } })).names()).toEqual(
      ['admin'],
    );
  });
});

it('closes a streamed response of fastify.inject', async () => {
  const closed = deferred();
  const { app } = await serve({
    platform: 'fastify',
    tools: [defineTool({ name: 't', execute: (_input, { progress }) => progress(1) })],
    main: (app) => app.use((_request, response, next) => (response.on('close', closed.resolve), next())),
  });
  const { body, headers } = requestOf('legacy', 'tools/call', { name: 't', _meta: { progressToken: 1 } });
  expect((await app.inject({ method: 'POST', url: '/mcp', headers, payload: body })).body).toContain(
    'notifications/progress',
  );
  await closed.promise;
});
