import { Readable } from 'node:stream';
import { jest } from '@jest/globals';
import {
  ForbiddenException,
  InternalServerErrorException,
  NotFoundException,
  StreamableFile,
} from '@nestjs/common';
import { defineTool, ToolError } from 'nestjs-mcp-tools';
import { lastValueFrom, of } from 'rxjs';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { aborted, deferred, failureOf, never, until } from '../support/waiting.js';

const text = (value) => ({ type: 'text', text: value });
const resultOf = (value, options) => defineTool({ name: 't', execute: () => value, ...options }).execute();

async function callInApp(execute, options = {}) {
  const { registry, log } = await boot({ tools: [defineTool({ name: 't', execute, ...options })] });
  return { error: await failureOf(registry.call('t', { a: 'x' })), log };
}

it('logs an async onProgress that rejects, and goes on with the call', async () => {
  const { registry, log } = await boot({
    tools: [defineTool({ name: 't', execute: (_input, { progress }) => progress(1) })],
  });
  const options = { onProgress: () => Promise.reject(new Error('queue is down')) };
  await registry.call('t', {}, options);
  await lastValueFrom(registry.stream('t', {}, options));
  await until(() => log.lines.filter((line) => line.includes('onProgress threw queue is down')).length === 2);
});

describe('the result of a tool', () => {
  const image = { type: 'image', data: 'aGk=', mimeType: 'image/png' };
  const page = { content: [{ id: 1 }], total: 1 };

  it.each([
    ['a string', 'hi "you"', { content: [text('hi "you"')] }],
    ['nothing', undefined, { content: [] }],
    ['an object', { a: 1 }, { content: [text('{"a":1}')], structuredContent: { a: 1 } }],
    ['an array', [1], { content: [text('[1]')], structuredContent: [1] }],
    ['false', false, { content: [text('false')], structuredContent: false }],
    ['an MCP result', { content: [image] }, { content: [image] }],
    ['a page with content', page, { content: [text(JSON.stringify(page))], structuredContent: page }],
    ['a Date', new Date(0), { content: [text('1970-01-01T00:00:00.000Z')] }],
    ['a bigint', 2n ** 70n, { content: [text('1180591620717411303424')] }],
    ['an Observable', of('a', 'b'), { content: [text('b')] }],
    [
      'a stream of text',
      Readable.from(['a', 'b'], { objectMode: false, encoding: 'utf8' }),
      { content: [text('ab')] },
    ],
    ['a stream of strings', Readable.from(['a', '\ud83d', '\ude00']), { content: [text('a😀')] }],
    ['a web stream of strings', Readable.toWeb(Readable.from(['a', 'b'])), { content: [text('ab')] }],
    ['a stream of rows', Readable.from([1, 2]), { content: [text('2')], structuredContent: 2 }],
    ['a text file', new StreamableFile(Buffer.from('ä,b')), { content: [text('ä,b')] }],
    [
      'other bytes',
      Buffer.from([255]),
      {
        content: [
          {
            type: 'resource',
            resource: { uri: 'tool://t/result', mimeType: 'application/octet-stream', blob: '/w==' },
          },
        ],
      },
    ],
    [
      'an async iterable',
      (async function* () {
        yield* ['a', 'b'];
      })(),
      { content: [text('b')] },
    ],
  ])('maps %s', async (_kind, value, expected) => {
    expect(await resultOf(value)).toEqual(expected);
  });

  it('turns an isError result into TOOL_FAILED with its content', async () => {
    const error = await failureOf(resultOf({ content: [text('No'), image], isError: true }));
    expect(error).toBeInstanceOf(ToolError);
    expect(error).toMatchObject({ code: 'TOOL_FAILED', message: 'No', content: [text('No'), image] });
  });

  it('has only what the outputSchema lets through, in both copies', async () => {
    const user = { id: 1, passwordHash: 'secret' };
    const options = { outputSchema: z.object({ id: z.number() }) };
    const expected = { content: [text('{"id":1}')], structuredContent: { id: 1 } };
    expect(await resultOf(user, options)).toEqual(expected);
    expect(
      await resultOf({ content: [text(JSON.stringify(user))], structuredContent: user }, options),
    ).toEqual(expected);
  });

  it('is held to the outputSchema of a callback written by hand', async () => {
    const outputSchema = { type: 'object', required: ['id'] };
    const execute = async () => ({ content: [], structuredContent: { pw: 1 } });
    const { registry } = await boot({
      tools: [{ name: 't', inputSchema: { type: 'object' }, outputSchema, execute }],
    });
    expect((await failureOf(registry.call('t'))).code).toBe('INVALID_OUTPUT');
  });

  it('is refused over the size limit, counted in bytes', async () => {
    const tools = [
      defineTool({
        name: 't',
        inputSchema: z.object({ sign: z.string() }),
        execute: ({ sign }) => sign.repeat(500),
      }),
    ];
    const { registry } = await boot({ tools, limits: { maxResultBytes: 1000 } });
    expect(textOf(await registry.call('t', { sign: 'a' }))).toHaveLength(500);
    await expect(registry.call('t', { sign: '茶' })).rejects.toMatchObject({ code: 'RESULT_TOO_LARGE' });
  });
});

describe('a failure', () => {
  const leak = () => {
    throw new Error('password hunter2');
  };

  it.each([
    ['a tool', leak, {}],
    ['a Zod transform', () => 1, { inputSchema: z.object({ a: z.string().transform(leak) }) }],
    ['a 500', () => Promise.reject(new InternalServerErrorException('password hunter2')), {}],
    ['a thrown string', () => Promise.reject('password hunter2'), {}],
  ])('of %s keeps its secret for the log, under a reference', async (_kind, execute, options) => {
    const { error, log } = await callInApp(execute, options);
    expect(error.code).toBe('TOOL_FAILED');
    expect(error.message).not.toContain('hunter2');
    const [, reference] = /Reference: (\S+)/.exec(error.message);
    expect(log.lines.find((line) => line.includes(reference))).toContain('hunter2');
  });

  it('is masked for a cycle, which the log explains', async () => {
    const cycle = {};
    cycle.self = cycle;
    const { error, log } = await callInApp(() => cycle);
    expect(error.message).toMatch(/^Tool "t" failed. Reference/);
    expect(log.text()).toContain('circular');
  });

  it('is INVALID_OUTPUT for a value that breaks the outputSchema', async () => {
    const { error, log } = await callInApp(() => ({ id: 'x' }), {
      outputSchema: z.object({ id: z.number() }),
    });
    expect(error.code).toBe('INVALID_OUTPUT');
    expect(log.text()).toMatch(/outputSchema: id:/);
  });

  it.each([
    [new NotFoundException('No order 7'), 'TOOL_FAILED'],
    [new ForbiddenException('No order 7'), 'FORBIDDEN'],
    [new ToolError('No order 7', { code: 'UNAVAILABLE' }), 'UNAVAILABLE'],
  ])('shows what %p says', async (thrown, code) => {
    expect((await callInApp(() => Promise.reject(thrown))).error).toMatchObject({
      message: 'No order 7',
      code,
    });
  });
});

describe('the clock of a call', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  async function start(options) {
    const started = deferred();
    const tool = defineTool({ name: 't', execute: (_input, context) => (started.resolve(context), never()) });
    const failure = failureOf(tool.execute({}, options));
    return { failure, context: await started.promise };
  }

  it('times out, and aborts the signal', async () => {
    const { failure, context } = await start();
    jest.advanceTimersByTime(60_000);
    expect((await failure).code).toBe('TIMEOUT');
    expect((await aborted(context.signal)).code).toBe('TIMEOUT');
  });

  it('restarts on progress, up to the total cap', async () => {
    const { failure, context } = await start();
    let minutes = 0;
    for (; !context.signal.aborted && minutes < 99; minutes += 0.5) {
      context.progress(minutes);
      jest.advanceTimersByTime(30_000);
    }
    expect(minutes).toBe(30);
    expect((await failure).message).toContain('1800000 ms');
  });

  it('pauses while the user is asked', async () => {
    const answer = deferred();
    const { failure, context } = await start({ onElicit: () => answer.promise });
    const confirmed = context.confirm('Sure?');
    jest.advanceTimersByTime(600_000);
    answer.resolve({ action: 'accept' });
    expect(await confirmed).toBe(true);
    jest.advanceTimersByTime(60_000);
    expect((await failure).code).toBe('TIMEOUT');
  });

  it('never starts a tool for an aborted signal', async () => {
    const execute = jest.fn();
    const call = defineTool({ name: 't', execute }).execute({}, { signal: AbortSignal.abort() });
    await expect(call).rejects.toMatchObject({ code: 'ABORTED' });
    expect(execute).not.toHaveBeenCalled();
  });
});
