import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect as connectSocket } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { BadRequestException, UseGuards } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { defineTool, EnableTool, Prompt, ToolError } from 'nestjs-mcp-tools';
import { range } from 'rxjs';
import { serverHostOf } from '../../lib/server/stdio/bootstrap-stdio.js';
import { LineTransport } from '../../lib/server/stdio/line.transport.js';
import { serveConnection } from '../../lib/server/stdio/serve-connection.js';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { CLIENTS, connect, ERAS, post, requestOf, send, textOf } from '../support/clients.js';
import { answerTo, callOnce } from '../support/questions.js';
import { deferred, failureOf, until } from '../support/waiting.js';

const tool = (name, execute) => defineTool({ name, inputSchema: { type: 'object' }, execute });
const quick = tool('quick', () => 'ok');
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const callOf = (name, args = {}, era = 'modern', id = 1) =>
  requestOf(era, 'tools/call', { name, arguments: args }, { id });

/** A tool whose calls wait until `open` is called. */
function gated(name = 'stall') {
  const { promise, resolve } = deferred();
  const gate = { started: 0, open: () => resolve('done'), tool: tool(name, () => (gate.started++, promise)) };
  return gate;
}

describe('limits.maxCalls', () => {
  it.each(ERAS)('refuses a %s call past it as UNAVAILABLE, and takes calls again afterwards', async (era) => {
    const gate = gated();
    const { url, registry } = await serve({ tools: [gate.tool, quick], limits: { maxCalls: 2 } });
    const outcomes = [];
    registry.calls$.subscribe(({ outcome }) => outcomes.push(outcome));
    const client = await connect(era, url);
    const running = times(2, () => client.call('stall'));
    await until(() => gate.started === 2);

    expect(textOf(await client.call('quick'))).toMatch(/was not run.*safe to try again/);
    expect(outcomes).toEqual(['UNAVAILABLE']);
    // The app's own code is not counted.
    expect(textOf(await registry.call('quick'))).toBe('ok');
    gate.open();
    await Promise.all(running);
    expect(textOf(await client.call('quick'))).toBe('ok');
  });

  it('keeps room for other callers and other tools', async () => {
    const [first, second] = [gated('first'), gated('second')];
    const { url } = await serve({ tools: [first.tool, second.tool, quick], limits: { maxCalls: 20 } });
    const callAs = async (user, name) =>
      textOf((await post(url, callOf(name), { headers: { authorization: user } })).message.result);
    const answers = [];
    const running = times(30, async () => answers.push(await callAs('greedy', 'first')));
    await until(() => first.started + answers.length === 30);

    expect(first.started).toBe(15);
    expect(await callAs('greedy', 'second')).toMatch(/was not run/);
    // Other callers get into the stalled tool too, until it has twice as much as is left.
    running.push(...times(10, async (user) => answers.push(await callAs(`modest ${user}`, 'first'))));
    await until(() => first.started + answers.length === 40);
    expect(first.started).toBe(17);
    expect(await callAs('modest', 'quick')).toBe('ok');
    first.open();
    await Promise.all(running);
  });

  it('does not count a call that waits for its user', async () => {
    const asking = tool('ask', async (_input, { confirm }) => String(await confirm('Sure?')));
    const { url } = await serve({ tools: [asking, quick], limits: { maxCalls: 1 } });
    const question = await callOnce(url, 'ask');
    expect(textOf((await callOnce(url, 'quick')).result)).toBe('ok');
    expect(textOf((await callOnce(url, 'ask', answerTo(question))).result)).toBe('true');
    expect(textOf((await callOnce(url, 'quick')).result)).toBe('ok');
  });
});

describe.each(PLATFORMS)('limits.maxPendingBytes on %s', (platform) => {
  const limits = { maxPendingBytes: 300_000 };
  const large = { text: 'x'.repeat(200_000) };

  it.each([
    ['by its bytes', large],
    ['by the memory of its values', { items: times(5000, () => ({})) }],
  ])('refuses a request %s while another holds the room', async (_how, args) => {
    const gate = gated();
    const { url } = await serve({ platform, tools: [gate.tool, quick], limits });
    const running = post(url, callOf('stall', large));
    await until(() => gate.started === 1);

    const refused = await post(url, callOf('quick', args));
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
    expect(refused.message.error.message).toMatch(/has not run.*safe to send it again/);
    expect((await post(url, callOf('quick'))).status).toBe(200);
    gate.open();
    await running;
    await until(async () => (await post(url, callOf('quick', args))).status === 200);
  });

  it('takes a body that comes in chunks, with no length', async () => {
    const { url } = await serve({ platform, tools: [quick], limits });
    const request = callOf('quick', large);
    const body = Readable.toWeb(Readable.from([Buffer.from(JSON.stringify(request.body))]));
    expect(textOf((await post(url, request, { body, duplex: 'half' })).message.result)).toBe('ok');
  });

  it('gets the room back from a client that leaves in mid-upload, or with pipelined requests', async () => {
    const gate = gated();
    const { url, app } = await serve({ platform, tools: [gate.tool], limits });
    const host = serverHostOf(app);
    const body = JSON.stringify(callOf('stall', { text: 'x'.repeat(10_000) }, 'legacy').body);
    const request = `POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
    const socket = connectSocket(new URL(url).port, '127.0.0.1');
    socket.write(request.repeat(4).slice(0, -100));
    await until(() => gate.started === 3 && host.pendingBytes.used > 39_000);
    socket.destroy();
    await until(() => host.pendingBytes.used === 0 && host.app.runtime.places.used === 0);
  });
});

describe('over stdio', () => {
  async function start(options) {
    const host = serverHostOf((await boot(options)).moduleRef);
    const input = new PassThrough();
    const [lines, reading] = [[], deferred()];
    afterTest(reading.resolve);
    const write = (line) => (lines.push(JSON.parse(line)), reading.promise);
    serveConnection(host, new LineTransport(input, write, host.app.runtime.limits, host.pendingBytes), {});
    const send = (name, args, id) =>
      input.write(`${JSON.stringify(callOf(name, args, 'modern', id).body)}\n`);
    return { lines, send, startReading: reading.resolve };
  }

  it('refuses a request for which there is no room', async () => {
    const gate = gated();
    const { lines, send } = await start({ tools: [gate.tool], limits: { maxPendingBytes: 30_000 } });
    for (const id of [1, 2]) send('stall', { text: 'x'.repeat(20_000) }, id);
    await until(() => lines.length === 1);
    expect(lines[0]).toMatchObject({ id: 2, error: { message: expect.stringMatching(/has not run/) } });
    gate.open();
  });

  it('drops results past limits.maxUnsentBytes, says so, and goes on once the client reads', async () => {
    const gate = gated();
    const large = tool('large', async () => (await gate.tool.execute({}), 'x'.repeat(6000)));
    const { lines, send, startReading } = await start({
      tools: [large, quick],
      limits: { maxUnsentBytes: 10_000 },
    });
    for (const id of [1, 2, 3]) send('large', {}, id);
    await until(() => gate.started === 3);
    gate.open();
    await until(() => lines.length === 3);
    expect(lines.map(({ error }) => error?.message)).toEqual([
      undefined,
      undefined,
      expect.stringMatching(/has run, but its result was dropped/),
    ]);
    send('quick', {}, 4);
    startReading();
    expect(textOf((await until(() => lines[3])).result)).toBe('ok');
  });
});

it("counts the values of a request against limits.maxProtocolValues, but not a tool's arguments", async () => {
  const { url } = await serve({ tools: [quick], limits: { maxProtocolValues: 50 } });
  const items = times(100, () => 0);
  expect((await post(url, callOf('quick', { items }))).status).toBe(200);
  const { status, message } = await post(url, requestOf('modern', 'tools/list', { _meta: { items } }));
  expect([status, message.error.message]).toEqual([400, expect.stringMatching(/more than 50 values/)]);
});

it('cuts off the client that has not read for longest, and not the one that reads', async () => {
  const large = tool('large', () => 'x'.repeat(8e6));
  const { url, log, app } = await serve({ tools: [large], limits: { maxUnsentBytes: 12e6 } });
  const { body, headers } = callOf('large');
  const incoming = once(app.getHttpServer(), 'request');
  const unread = await fetch(url, {
    method: 'POST',
    body: JSON.stringify(body),
    headers: { ...headers, 'content-type': 'application/json' },
  });
  const [, response] = await incoming;
  expect(response.destroyed).toBe(false);

  expect(textOf((await post(url, callOf('large'))).message.result)).toHaveLength(8e6);
  const other = await send(url, callOf('large'));
  await until(() => response.destroyed);
  await expect(unread.text()).rejects.toThrow();
  expect((await other.text()).length).toBeGreaterThan(8e6);
  expect(log.text()).toMatch(/^warn .*limits\.maxUnsentBytes/m);
});

it('cuts off nobody when results over limits.maxUnsentBytes are ready at once, and are read', async () => {
  const gate = gated();
  const large = tool('large', async () => (await gate.tool.execute({}), 'x'.repeat(6e6)));
  const { url, log } = await serve({ tools: [large], limits: { maxUnsentBytes: 10e6 } });
  const answers = times(3, () => post(url, callOf('large')));
  await until(() => gate.started === 3);
  gate.open();
  for (const { message } of await Promise.all(answers)) expect(textOf(message.result)).toHaveLength(6e6);
  expect(log.text()).not.toContain('maxUnsentBytes');
});

it("gets a stream's place back from an HTTP/2 client that left while a guard was at work", async () => {
  const [entered, left] = [deferred(), deferred()];
  const guard = {
    async canActivate(context) {
      const reply = context.switchToHttp().getResponse();
      if (!reply.request.headers.leaves) return true;
      entered.resolve();
      await once(reply.raw, 'close');
      setImmediate(left.resolve);
      return true;
    },
  };
  const { origin } = await serve({
    platform: 'fastify',
    adapter: new FastifyAdapter({ http2: true }),
    endpoints: [{ decorators: [UseGuards(guard)] }],
    limits: { maxStreams: 1 },
  });
  const session = connectHttp2(origin);
  afterTest(() => session.destroy());
  const listen = (more) =>
    session.request({ ':path': '/mcp', 'mcp-session-id': `${'a'.repeat(22)}.2025-11-25.0`, ...more });
  const leaving = listen({ leaves: 'yes' });
  await entered.promise;
  leaving.close(8);
  await left.promise;
  expect((await once(listen(), 'response'))[0][':status']).toBe(200);
});

it('sends all results of a batch, though together they are over the limit for one', async () => {
  const { url } = await serve({
    tools: [tool('large', () => 'x'.repeat(900_000))],
    limits: { maxResultBytes: 1e6 },
  });
  const body = times(10, (id) => callOf('large', {}, 'legacy', id).body);
  const { messages } = await post(url, { body, headers: {} });
  expect(messages.map(({ result }) => textOf(result).length)).toEqual(times(10, () => 900_000));
});

describe('an error over limits.maxResultBytes', () => {
  const long = `The start. ${'😀'.repeat(50_000)}`;
  const limits = { maxResultBytes: 10_000 };
  const cutText = /^The start\. (😀)+…\n\[The error had more than 10000 bytes, and was cut\.\]$/u;
  const throwing = (error) => () => Promise.reject(error);

  it.each([
    ['an isError result', () => ({ isError: true, content: [{ type: 'text', text: long }] }), 'TOOL_FAILED'],
    ["a pipe's exception", throwing(new BadRequestException([long, long])), 'TOOL_FAILED'],
    ['a ToolError', throwing(new ToolError(long, { code: 'FORBIDDEN' })), 'FORBIDDEN'],
  ])('is cut, and keeps its code: %s', async (_kind, execute, code) => {
    const { registry } = await boot({ tools: [tool('fail', execute)], limits });
    expect(await failureOf(registry.call('fail'))).toMatchObject({
      code,
      message: expect.stringMatching(cutText),
      content: undefined,
    });
  });

  it('is cut for a prompt too', async () => {
    @EnableTool()
    class Prompts {
      @Prompt() broken() {
        throw new BadRequestException(long);
      }
    }
    const { url } = await serve({ providers: [Prompts], limits });
    const { message } = await post(url, requestOf('modern', 'prompts/get', { name: 'broken' }));
    expect(message.error.message).toMatch(cutText);
  });

  it('is cut in the log, if it is masked', async () => {
    const { registry, log } = await boot({ tools: [tool('fail', throwing(new Error(long)))] });
    await failureOf(registry.call('fail'));
    expect(log.text()).toMatch(/The start\. (😀)+…\n\s+at /u);
    expect(log.text().length).toBeLessThan(20_000);
  });
});

describe('a result that never ends, and needs no I/O', () => {
  async function* endless() {
    for (;;) yield {};
  }
  it.each([
    ['an async generator', endless],
    ['an object stream', () => Readable.from(endless())],
    ['an Observable', () => range(0, Infinity)],
  ])('times out: %s', async (_kind, execute) => {
    const { registry } = await boot({ tools: [tool('endless', execute)], limits: { timeoutMs: 50 } });
    expect((await failureOf(registry.call('endless'))).code).toBe('TIMEOUT');
  });
});

describe('a flood of progress', () => {
  const counting = tool('count', (_input, { progress }) => {
    for (let done = 1; done <= 5000; done++) progress(done);
    return 'counted';
  });

  it.each(ERAS)('reaches a %s client thinned out, with its first and its last report', async (era) => {
    const { url } = await serve({ tools: [counting] });
    const { messages } = await post(
      url,
      requestOf(era, 'tools/call', { name: 'count', _meta: { progressToken: 1 } }),
    );
    expect(textOf(messages.pop().result)).toBe('counted');
    const numbers = messages.map(({ params }) => params.progress);
    expect([numbers[0], numbers.at(-1)]).toEqual([1, 5000]);
    expect(numbers.length).toBeLessThan(100);
  });

  it.each(CLIENTS)('is not held back from a %s client until the call ends', async (kind) => {
    const seenLast = deferred();
    const waiting = tool(
      'wait',
      async (input, context) => (await counting.execute(input, context), seenLast.promise),
    );
    const client = await connect(kind, (await serve({ tools: [waiting] })).url);
    const onprogress = ({ progress }) => progress === 5000 && seenLast.resolve('seen');
    expect(textOf(await client.call('wait', {}, { onprogress }))).toBe('seen');
  });

  it("reaches the app's own code whole", async () => {
    const { registry } = await boot({ tools: [counting] });
    let reports = 0;
    await registry.call('count', {}, { onProgress: () => void reports++ });
    expect(reports).toBe(5000);
  });
});
