// A value arrives as it was sent, or is refused.
import { gzipSync } from 'node:zlib';
import fastifyCompress from '@fastify/compress';
import { Body, Controller, Delete, Get, Param, ParseIntPipe, Post, Res } from '@nestjs/common';
import fc from 'fast-check';
import { defineTool, EnableTool, RouteTool, Tool, ToolError, toModelTools } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { CLIENTS, connect, ERAS, requestOf, send, textOf } from '../support/clients.js';
import { EXITS } from '../support/exits.js';
import { overLines } from '../support/lines.js';
import { fixture, startNode } from '../support/processes.js';
import { answerTo, CAN_BE_ASKED } from '../support/questions.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { taskClient } from '../support/tasks.js';
import { failureOf } from '../support/waiting.js';

const ID = 9007199254740993n;
const AS_TEXT = /Send the digits as text/;

/** JSON in which a bigint is a number, as other languages write it. */
const write = (value) =>
  JSON.stringify(value, (_key, item) => (typeof item === 'bigint' ? `<<${item}>>` : item)).replace(
    /"<<(-?\d+)>>"/g,
    '$1',
  );
const isLong = (digits) => String(Number(digits)) !== String(digits);
/** The reverse of `write`. */
const read = (json) =>
  JSON.parse(
    json.replace(/"(?:[^"\\]|\\[^])*"|[-\d.e+]{16,}/g, (token) =>
      /^-?\d+$/.test(token) && isLong(token) ? `"<<${token}>>"` : token,
    ),
    (_key, item) => (typeof item === 'string' && /^<<-?\d+>>$/.test(item) ? BigInt(item.slice(2, -2)) : item),
  );

const inputSchema = { type: 'object' };

@EnableTool()
class EchoTools {
  @Tool({ inputSchema }) method(input) {
    return input;
  }
}

@Controller('rows')
class RowsController {
  @Post() @RouteTool() route(@Body() body) {
    return body;
  }
  @Delete(':id') @RouteTool() remove(@Param('id') id: string) {
    return `removed ${id}`;
  }
  @Delete('numbered/:id') @RouteTool() removeNumbered(@Param('id', ParseIntPipe) id: number) {
    return `removed ${id}`;
  }
  @Get() @RouteTool() newest(@Res() response) {
    (response.raw ?? response).writeHead(200, { 'content-type': 'application/json' }).end(`{"id":${ID}}`);
  }
}

async function serveEchoes({ tools = [], ...options } = {}) {
  const program = fixture('echo-server.js');
  const [remote] = await startNode([program]).printed(/http:\S+/);
  const entry = { protocol: 'legacy', expose: true, connectTimeoutMs: 20_000 };
  const execute = (input) => input;
  return serve({
    providers: [EchoTools],
    controllers: [RowsController],
    tools: [
      defineTool({ name: 'function', inputSchema, execute }),
      defineTool({ name: 'job', inputSchema, execute, task: true }),
      ...tools,
    ],
    mcpServers: {
      json: { ...entry, url: `${remote}/json` },
      stream: { ...entry, url: `${remote}/stream` },
      child: { ...entry, command: process.execPath, args: [program, 'stdio'] },
    },
    ...options,
  });
}

/** Resolves to the result, or to `undefined` if the request as a whole is refused. */
async function callExactly(url, era, name, args, params = {}) {
  const { body, headers } = requestOf(
    era,
    'tools/call',
    { name, arguments: args, ...params },
    { capabilities: CAN_BE_ASKED },
  );
  const text = await (await send(url, { headers, body: write(body) })).text();
  return read(/^data: (.+)$/m.exec(text)?.[1] ?? text).result;
}

describe('generated values', () => {
  const REMOTES = ['json__echo', 'stream__echo', 'child__echo'];
  const SOURCES = ['method', 'function', 'job', 'rows_route', ...REMOTES];
  const ODD_KEYS = [
    '',
    ' ',
    'a.b',
    'a[0]',
    '0',
    '$ref',
    'toJSON',
    'toString',
    'constructor',
    'length',
    '"',
    '\\',
    'ключ',
  ];
  const ODD_TEXTS = [
    `${ID}`,
    `":${ID},"`,
    `\\`,
    '\u2028\u0000',
    '\ud83d',
    'null',
    'مرحبا',
    'नमस्ते',
    '茶🍵',
    '\uFEFF',
  ];
  const texts = fc.oneof(
    fc.constantFrom(...ODD_TEXTS),
    fc.string({ unit: 'binary' }),
    fc.string({ unit: 'grapheme' }),
  );
  const keys = fc.oneof(fc.constantFrom(...ODD_KEYS), texts);
  const longs = fc
    .bigInt(-(2n ** 70n), 2n ** 70n)
    .filter((integer) => isLong(integer) && integer ** 2n < 10n ** 42n);
  const doubles = fc.double({ noNaN: true, min: -1e15, max: 1e15 }).map((number) => number + 0);
  const { fields } = fc.letrec((tie) => ({
    fields: fc.array(fc.tuple(keys, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
    value: fc.oneof(
      { maxDepth: 3 },
      texts,
      fc.constantFrom(null, true, 1e300),
      doubles,
      longs,
      fc.array(tie('value'), { maxLength: 3 }),
      tie('fields'),
    ),
  }));
  const samples = (seed, numRuns) => [{ id: ID }, ...fc.sample(fields, { seed, numRuns })];
  const holdsLong = (value) => write(value) !== write(withDigits(value));
  const withDigits = (value) =>
    JSON.parse(JSON.stringify(value, (_key, item) => (typeof item === 'bigint' ? `${item}` : item)));

  /** A remote gets every value. A tool of ours refuses a long integer in a field that has no type, and nothing else. */
  function expectUnchanged(name, args, result) {
    if (holdsLong(args) && !REMOTES.includes(name)) return expect(textOf(result)).toMatch(AS_TEXT);
    expect([name, textOf(result)]).toEqual([name, write(args)]);
    expect([name, write(result.structuredContent)]).toEqual([name, write(withDigits(args))]);
  }

  it.each(PLATFORMS.flatMap((platform) => [false, true].map((viaSdk) => [platform, viaSdk])))(
    'arrive unchanged over HTTP on %s, or are refused (through the SDK: %s)',
    async (platform, viaSdk) => {
      const { url } = await serveEchoes({ platform, viaSdk });
      for (const [index, args] of samples(platform.length + Number(viaSdk), 20).entries())
        for (const name of SOURCES)
          expectUnchanged(name, args, await callExactly(url, ERAS[index % 2], name, args));
    },
  );

  it('arrive unchanged over stdio, or are refused', async () => {
    const { ask } = overLines((await serveEchoes()).moduleRef, read);
    for (const args of samples(1, 15))
      for (const name of SOURCES) {
        const { body } = requestOf('modern', 'tools/call', { name, arguments: args });
        expectUnchanged(name, args, (await ask(write(body))).result);
      }
  });

  // These callers are JavaScript. They write a long integer as text, or have rounded it before we see it.
  it.each(Object.keys(EXITS))('arrive unchanged through %s', async (exit) => {
    const call = await EXITS[exit].open(await serveEchoes(), {});
    for (const args of samples(2, 6).map(withDigits))
      for (const name of SOURCES) expect([name, await call(name, args)]).toEqual([name, write(args)]);
  });

  it.each(Object.keys(EXITS).filter((exit) => exit.includes('bridge')))(
    'are refused by %s if they may have been rounded',
    async (exit) => {
      const call = await EXITS[exit].open(await serveEchoes(), {});
      for (const name of SOURCES) expect(await call(name, { id: Number(ID) })).toMatch(AS_TEXT);
    },
  );
});

describe('a long integer', () => {
  it('reaches a field that takes text or a bigint, and no field that takes a number', async () => {
    const tool = (name, id, more) =>
      defineTool({ name, inputSchema: z.object({ id }), execute: (input) => `${input.id}`, ...more });
    const { url, registry } = await serveEchoes({
      tools: [
        tool('text', z.string()),
        tool('bigint', z.bigint()),
        tool('queued', z.bigint(), { task: true }),
        tool('number', z.number()),
        tool('coerced', z.coerce.number()),
      ],
    });
    const audited = [];
    registry.calls$.subscribe((event) => audited.push(JSON.stringify(event.arguments)));
    const answer = async (name, id) => textOf(await callExactly(url, 'modern', name, { id }));
    for (const id of [ID, `${ID}`]) {
      for (const name of ['text', 'bigint', 'queued']) expect(await answer(name, id)).toBe(`${ID}`);
      expect(await answer('rows_remove', id)).toBe(`removed ${ID}`);
      for (const name of ['number', 'coerced', 'rows_removeNumbered'])
        expect(await answer(name, id)).toMatch(AS_TEXT);
    }
    expect(await answer('number', 2 ** 53)).toBe(`${2 ** 53}`);
    expect(await answer('function', 10n ** 400n)).toMatch(AS_TEXT);
    expect(new Set(audited.slice(0, 14))).toEqual(new Set([`{"id":"${ID}"}`]));
  });

  it("is text in a route's data, and a number in its text", async () => {
    expect(await (await serveEchoes()).registry.call('rows_newest')).toEqual({
      content: [{ type: 'text', text: `{"id":${ID}}` }],
      structuredContent: { id: `${ID}` },
    });
  });

  it.each(['json', 'stream', 'child'])(
    'has the type that the schemas of a remote give it (%s)',
    async (server) => {
      const { url, registry } = await serveEchoes();
      const name = `${server}__typed`;
      const sent = `{"id":${ID},"ref":"${ID}"}`;
      for (const era of ERAS) {
        const result = await callExactly(url, era, name, { id: `${ID}`, ref: ID });
        expect([textOf(result), write(result.structuredContent)]).toEqual([sent, sent]);
      }
      const { structuredContent } = await registry.call(name, { id: ID });
      expect(structuredContent).toEqual({ id: `${ID}` });
    },
  );

  it('is shown whole in a question, and kept until the answer', async () => {
    const tool = defineTool({
      name: 'erase',
      confirm: true,
      inputSchema: z.object({ id: z.bigint() }),
      execute: ({ id }) => `${id}`,
    });
    const { url } = await serve({ tools: [tool] });
    const result = await callExactly(url, 'modern', 'erase', { id: ID });
    expect(JSON.stringify(result.inputRequests)).toContain(`${ID}`);
    expect(textOf(await callExactly(url, 'modern', 'erase', { id: ID }, answerTo({ result })))).toBe(`${ID}`);
  });

  it.each(PLATFORMS)(
    'is whole for the guards and middleware of an app on %s, which can write it as JSON',
    async (platform) => {
      const seen = [];
      const guard = {
        canActivate: (context) =>
          seen.push(JSON.stringify(context.switchToHttp().getRequest().body.params.arguments)) > 0,
      };
      const copying = async (call, next) => (
        seen.push(JSON.stringify(call.arguments)),
        { ...(await next()) }
      );
      const { url } = await serveEchoes({
        platform,
        middleware: [copying],
        main: (app) => app.useGlobalGuards(guard),
      });
      const result = await callExactly(url, 'modern', 'json__typed', { id: ID });
      expect([result.structuredContent, seen]).toEqual([{ id: ID }, Array(3).fill(`{"id":"${ID}"}`)]);
    },
  );

  it('is known with a fraction of zero, and as text with spaces', async () => {
    const inputSchema = z.object({ id: z.coerce.number() });
    const { url } = await serve({ tools: [defineTool({ name: 't', inputSchema, execute: () => 'ran' })] });
    const { body, headers } = requestOf('legacy', 'tools/call', { name: 't', arguments: { id: 'ID' } });
    for (const id of [`${ID}.0`, `"${ID}.0"`, `" ${ID}"`])
      expect(await (await send(url, { headers, body: write(body).replace('"ID"', id) })).text()).toMatch(
        AS_TEXT,
      );
  });

  it('is refused if the app has decompressed and parsed the request', async () => {
    const { url } = await serveEchoes({ platform: 'fastify', main: (app) => app.register(fastifyCompress) });
    const { body, headers } = requestOf('legacy', 'tools/call', {
      name: 'rows_remove',
      arguments: { id: ID },
    });
    const response = await send(
      url,
      { headers },
      { headers: { 'content-encoding': 'gzip' }, body: gzipSync(write(body)) },
    );
    expect([response.status, await response.text()]).toEqual([400, expect.stringMatching(AS_TEXT)]);
  });
});

describe('the data of an error', () => {
  const details = { structuredContent: { retryAfter: 30 }, _meta: { 'example.com/trace': 'a1' } };
  const failed = { content: [{ type: 'text', text: 'Busy.' }], isError: true, ...details };
  const NAMES = ['returns', 'throws', 'job', 'far__t'];

  async function serveFailures() {
    const remote = await scriptedRemote({ 'tools/call': () => failed });
    remote.tools.push(listed('typed', { outputSchema: { type: 'object', required: ['id'] } }));
    const tools = [
      defineTool({ name: 'returns', execute: () => failed }),
      defineTool({ name: 'throws', execute: () => Promise.reject(new ToolError('Busy.', details)) }),
      defineTool({ name: 'job', task: true, execute: () => failed }),
    ];
    return serve({ tools, mcpServers: { far: { url: remote.url, expose: true } } });
  }

  it.each(CLIENTS)('reaches a %s client, as text if the tool has an outputSchema', async (kind) => {
    const client = await connect(kind, (await serveFailures()).url);
    await client.listTools();
    for (const name of NAMES) expect(await client.call(name)).toMatchObject(failed);
    const typed = await client.call('far__typed');
    expect([textOf(typed), typed.structuredContent]).toEqual(['Busy.\n{"retryAfter":30}', undefined]);
  });

  it("reaches the app's code, a model and the owner of a task", async () => {
    const { registry, url } = await serveFailures();
    for (const name of NAMES) {
      expect(await failureOf(registry.call(name))).toMatchObject(details);
      const [tool] = toModelTools(registry, { include: [name] });
      expect((await failureOf(tool.execute({}))).message).toBe('Busy.\n{"retryAfter":30}');
    }
    expect((await taskClient(url).run('job')).result).toMatchObject(failed);
  });
});

it.each(PLATFORMS)('fails a route whose body ends short of its length, on %s', async (platform) => {
  @Controller()
  class CutController {
    @Get('cut') @RouteTool({ name: 'cut' }) cut(@Res() response) {
      (response.raw ?? response)
        .writeHead(200, { 'content-type': 'text/csv', 'content-length': 100 })
        .end('a,b');
    }
  }
  const { registry, log } = await serve({ platform, controllers: [CutController] });
  expect(await failureOf(registry.call('cut'))).toMatchObject({ code: 'TOOL_FAILED' });
  expect(log.text()).toContain('short of its Content-Length');
});
