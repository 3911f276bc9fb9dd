// `maxResultChars`: what a model gets of a long result, and who can read the rest.
import { readFileSync } from 'node:fs';
import { Controller, Get, Header, NotFoundException, Post, StreamableFile, UseGuards } from '@nestjs/common';
import fc from 'fast-check';
import { Keyv } from 'keyv';
import { defineTool, ToolError, toModelTools } from 'nestjs-mcp-tools';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, post, requestOf, textOf } from '../support/clients.js';
import { taskClient } from '../support/tasks.js';
import { until } from '../support/waiting.js';

const ROWS = Array.from({ length: 3000 }, (_, id) => ({ id, note: `${id} `.repeat(120) }));
const row = z.object({ id: z.number(), note: z.string() });
const tool = (name, execute, options) => defineTool({ name, description: 'd', execute, ...options });
const nextOf = (result) => JSON.parse(/read_result with (\{.*?\})/.exec(textOf(result))?.[1] ?? 'null');
const endpoints = [{ maxResultChars: 40_000 }];
const SECRET = 'an example secret of thirty-two characters';

/** The first block of every part, from a cut result on. */
async function partsFrom(first, read) {
  const parts = [];
  for (let result = first; result; result = nextOf(result) && (await read(nextOf(result))))
    parts.push(result.content[0].text);
  return parts;
}

/** Signs a user in as Passport does: in the route's guards, and not at the endpoint. */
const signsIn = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.user = { id: request.headers['x-user'] };
    return Boolean(request.user.id);
  },
};

@Controller('rows')
@UseGuards(signsIn)
class RowsController {
  @Get() @Header('X-Total-Count', '9000') list() {
    return { kind: 'rows', data: { rows: ROWS, sorted: true }, page: 1 };
  }
}
const withRoute = { controllers: [RowsController], routes: { include: ['*'] }, endpoints };
const as = (user, url) => connect('modern', url, { headers: { 'x-user': user } });

it('gives whole rows up to the limit, the count, and the rest through read_result', async () => {
  const client = await as('ann', (await serve(withRoute)).url);
  expect(await client.names()).toEqual(['rows_list', 'read_result']);
  const first = await client.call('rows_list');
  expect(first.content.slice(1).map(({ text }) => text)).toEqual([
    expect.stringMatching(/It has 3000 items in "data.rows", and these are 1 to \d+\./),
    'X-Total-Count: 9000',
  ]);
  expect(first.structuredContent).toBeUndefined();
  const parts = await partsFrom(first, (next) => client.call('read_result', next));
  expect(Math.max(...parts.map(({ length }) => length))).toBeLessThanOrEqual(40_000);
  expect(Math.min(...parts.slice(0, -1).map(({ length }) => length))).toBeGreaterThan(39_000);
  const [start, ...rest] = parts.map((text) => JSON.parse(text));
  expect(start).toMatchObject({ kind: 'rows', data: { sorted: true }, page: 1 });
  expect([...start.data.rows, ...rest.flat()]).toEqual(ROWS);
});

it('loses nothing of any value, and keeps each part within the limit', async () => {
  let value;
  const { registry } = await boot({ tools: [tool('any', () => value)] });
  const long = fc.string({ unit: fc.constantFrom('a', '\n', '😀', '"'), maxLength: 90, size: 'max' });
  const lists = fc.array(fc.oneof({ weight: 9, arbitrary: fc.jsonValue({ maxDepth: 1 }) }, long), {
    maxLength: 30,
    size: 'max',
  });
  const modes = new Set();
  await fc.assert(
    fc.asyncProperty(
      fc.oneof(long, lists, fc.record({ n: fc.nat(), items: lists })),
      fc.integer({ min: 20, max: 200 }),
      async (given, maxResultChars) => {
        value = given;
        const [any, reader] = toModelTools(registry, { maxResultChars });
        const first = await any.execute({});
        if (!nextOf(first)) return;
        const isByItems = /It has \d+ items/.test(textOf(first));
        const parts = (await partsFrom(first, reader.execute)).map((text) =>
          text.replace(/…\n\[This result.*$/, ''),
        );
        modes.add(isByItems);
        for (const part of parts)
          expect([part.length <= maxResultChars, part.isWellFormed()]).toEqual([true, true]);
        if (typeof given === 'string') return void expect(parts.join('')).toBe(given);
        const [start, ...rest] = (isByItems ? parts : [parts.join('')]).map((text) => JSON.parse(text));
        (start.items ?? start).push(...rest.flat());
        expect(JSON.stringify(start)).toBe(JSON.stringify(given));
      },
    ),
    { numRuns: 200 },
  );
  expect(modes).toEqual(new Set([true, false]));
});

it.each(CLIENTS)('never fails the outputSchema that a %s client checks', async (kind) => {
  const tools = [
    tool('object', () => ({ rows: ROWS }), { outputSchema: z.object({ rows: z.array(row) }) }),
    tool('list', () => ROWS, { outputSchema: z.array(row) }),
    tool('job', () => ROWS, { outputSchema: z.array(row), task: true }),
    tool('short', () => ROWS.slice(0, 1), { outputSchema: z.array(row) }),
  ];
  const client = await connect(kind, (await serve({ tools, endpoints })).url);
  await client.listTools();
  for (const name of ['object', 'list', 'job']) {
    const result = await client.call(name);
    // Some hosts show a model only the data.
    expect(JSON.stringify(result.structuredContent)).toMatch(/0 0 0.*It has 3000 items.*read_result/);
    expect(JSON.stringify(result).length).toBeLessThan(90_000);
  }
  expect(textOf(await client.call('short'))).toBe(JSON.stringify(ROWS.slice(0, 1)));
});

it('is read only by its own user, also on another replica', async () => {
  const shared = { ...withRoute, store: new Keyv(), server: { stateSecret: SECRET } };
  const [one, two] = [await serve(shared), await serve(shared)];
  const next = nextOf(await (await as('ann', one.url)).call('rows_list'));
  const read = async (client) => textOf(await (await client).call('read_result', next));
  expect(await read(as('ann', two.url))).toMatch(/^\[\{"id":\d+/);
  for (const other of [as('bob', two.url), connect('modern', one.url)])
    expect(await read(other)).toMatch(/no such result. It may have expired, or belong to another user/);
});

it('is read after its call has removed what a guard looks for, and by no stranger in an app that names no users', async () => {
  let hasCart = true;
  const findsCart = { canActivate: () => hasCart || Promise.reject(new NotFoundException('No cart')) };
  const needsKey = {
    canActivate: (context) => context.switchToHttp().getRequest().headers['x-user'] === 'ann',
  };
  @Controller('carts')
  class CartsController {
    @Post() @UseGuards(signsIn, findsCart) checkOut() {
      hasCart = false;
      return ROWS;
    }
    @Get() @UseGuards(needsKey) list() {
      return ROWS;
    }
  }
  const { url } = await serve({ ...withRoute, controllers: [CartsController] });
  const [ann, bob] = [await as('ann', url), await as('bob', url)];
  for (const name of ['carts_checkOut', 'carts_list']) {
    const next = nextOf(await ann.call(name));
    expect(textOf(await ann.call('read_result', next))).toMatch(/^\[\{"id":/);
    expect((await bob.call('read_result', next)).isError).toBe(true);
  }
});

it("is read only by its own tenant, and with its tool's scopes", async () => {
  const { registry } = await boot({
    tools: [tool('rows', () => ROWS, { scopes: ['rows'] }), tool('open', () => 1)],
    server: { identify: ({ request }) => `${request.tenant}/ann` },
  });
  const toolsOf = async (tenant, scopes) =>
    toAiSdkTools(await registry.for({ request: { tenant }, auth: { token: 't', clientId: 'c', scopes } }), {
      maxResultChars: 2000,
    });
  const own = await toolsOf('acme', ['rows']);
  const output = await own.rows.execute({});
  expect(output.structuredContent).toHaveLength(3000);
  // A history that was stored and loaded is cut as its run was.
  const { value } = own.rows.toModelOutput({ output: JSON.parse(JSON.stringify(output)) });
  const next = nextOf({ content: [{ text: value }] });
  expect(textOf(await own.read_result.execute(next))).toMatch(/^\[\{"id":/);
  for (const other of [await toolsOf('other', ['rows']), await toolsOf('acme', [])])
    await expect(other.read_result.execute(next)).rejects.toThrow('no such result');
});

it('cuts the result of a task, however it is fetched, and of a tool that search has found', async () => {
  const slow = tool('slow', () => new Promise((resolve) => setTimeout(resolve, 50, ROWS)), { task: true });
  const { url } = await serve({
    tools: [
      slow,
      tool('rows', () => ROWS),
      tool('failing', () => Promise.reject(new ToolError('e'.repeat(90_000))), { task: true }),
    ],
    tasks: { waitMs: 1 },
    endpoints: [{ ...endpoints[0], search: true }],
  });
  const client = await connect('legacy', url);
  expect(nextOf(await client.call('call_tool', { name: 'rows' }))).toBeTruthy();
  const { taskId } = (await client.call('slow')).structuredContent;
  await until(async () => nextOf(await client.call('task_status', { taskId })));

  const capabilities = { extensions: { 'io.modelcontextprotocol/tasks': {} } };
  const request = requestOf('modern', 'tasks/get', { taskId }, { capabilities });
  const { result } = (await post(url, request, { headers: { 'mcp-name': taskId } })).message.result;
  expect(textOf(await client.call('read_result', nextOf(result)))).toMatch(/^\[\{"id":/);

  const jobs = taskClient(url);
  const failed = await jobs.ended(await jobs.call('failing'));
  expect([failed.result.isError, JSON.stringify(failed).length < 41_000]).toEqual([true, true]);
});

it("keeps a file that no model reads out of a model's prompt, and passes a PDF on", async () => {
  const file = (type) => () => new StreamableFile(Buffer.alloc(100_000, 0xfe), { type });
  const { registry } = await boot({
    tools: [
      tool('zip', file('application/zip')),
      tool('tiff', file('image/tiff')),
      tool('pdf', file('application/pdf')),
    ],
  });
  const tools = toAiSdkTools(registry, { maxResultChars: 2000 });
  const shown = async (name) => tools[name].toModelOutput({ output: await tools[name].execute({}) });
  for (const name of ['zip', 'tiff'])
    expect(await shown(name)).toEqual({
      type: 'text',
      value: expect.stringMatching(/^\[.*100000 bytes\) is not shown.*\{"result":"\w+\.1"\}\.\]$/),
    });
  expect((await shown('pdf')).value.map(({ type }) => type)).toEqual(['file-data', 'text']);
});

it("cuts an error, and leaves the data of a tool's page whole", async () => {
  const tools = [
    tool('fail', () => Promise.reject(new ToolError('e'.repeat(5000)))),
    tool('chart', () => ({ rows: ROWS }), { ui: { html: '<p>Chart</p>' } }),
  ];
  const client = await createMcpTestClient((await boot({ tools })).moduleRef, { maxResultChars: 1000 });
  expect(textOf(await client.callTool({ name: 'fail' }))).toMatch(/^e{1000}…\n\[This result was cut/);
  const chart = await client.callTool({ name: 'chart' });
  expect([chart.structuredContent.rows.length, textOf(chart).length < 1500]).toEqual([3000, true]);
});

it("drops a caller's oldest result at its limit, and nobody else's", async () => {
  const { registry } = await boot({ tools: [tool('text', () => 'x'.repeat(50))] });
  const toolsOf = async (id) =>
    toModelTools(await registry.for({ request: { user: { id } } }), { maxResultChars: 10 });
  const [[annsText, annsReader], [bobsText, bobsReader]] = [await toolsOf('ann'), await toolsOf('bob')];
  const bobs = nextOf(await bobsText.execute({}));
  const anns = [];
  for (let count = 0; count < 101; count++) anns.push(nextOf(await annsText.execute({})));
  await expect(annsReader.execute(anns[0])).rejects.toThrow('no such result');
  expect(textOf(await annsReader.execute(anns[1]))).toMatch(/^x{10}/);
  expect(textOf(await bobsReader.execute(bobs))).toMatch(/^x{10}/);
});

it('still gives the start of a result while the store is away', async () => {
  const store = new Keyv();
  const client = await as('ann', (await serve({ ...withRoute, store, server: { stateSecret: SECRET } })).url);
  const next = nextOf(await client.call('rows_list'));
  store.store.get = store.store.set = () => Promise.reject(new Error('away'));
  expect(textOf(await client.call('rows_list'))).toMatch(
    /^\{"kind":"rows".*\n.*It has 3000 items.*Ask for less/,
  );
  expect(textOf(await client.call('read_result', next))).toMatch(/store of results is away/);
});

it('stops the boot if a tool has the name read_result', async () => {
  await expect(serve({ tools: [tool('read_result', () => 1)], endpoints })).rejects.toThrow(
    /"read_result" has a name that maxResultChars needs/,
  );
});

it('reads results that were kept in version 1', async () => {
  const { id, secret, records } = JSON.parse(readFileSync('test/fixtures/formats/results-v1.json', 'utf8'));
  const store = new Keyv();
  for (const [key, value] of Object.entries(records)) await store.set(key, value);
  const { registry } = await boot({
    store,
    server: { stateSecret: secret },
    tools: [tool('letters', () => [...'abcdef'])],
  });
  const [letters, reader] = toModelTools(await registry.for({ request: { user: { id: 'ann' } } }), {
    maxResultChars: 12,
  });
  // To keep another reads the stored list of this caller's results.
  expect(nextOf(await letters.execute({}))).toBeTruthy();
  expect(textOf(await reader.execute({ id, offset: 4 }))).toBe(
    '["e","f"]\n[This is the end of its 6 items.]',
  );
});
