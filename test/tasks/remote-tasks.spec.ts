import { createRequire } from 'node:module';
import { defineTool, McpToolAdapter, ToolError } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { ACCEPT } from '../support/questions.js';
import { bootWithRemote, listed, scriptedRemote } from '../support/remotes.js';
import { heldTool, taskClient } from '../support/tasks.js';
import { as, perUserEntry } from '../support/user-upstream.js';
import { aborted, failureOf, never, until } from '../support/waiting.js';

const EVERYTHING = createRequire(import.meta.url).resolve(
  '@modelcontextprotocol/server-everything/dist/index.js',
);
const RESEARCH = 'simulate-research-query';
const choose = (interpretation) => () => ({ action: 'accept', content: { interpretation } });

describe("server-everything's tasks, in the form of 2025", () => {
  it('are awaited side by side, each with its own progress and its own question', async () => {
    const entry = { command: process.execPath, args: [EVERYTHING], connectTimeoutMs: 20_000 };
    const { registry } = await boot({ mcpServers: { far: entry } });
    const messages = [];
    const research = (ambiguous, options) =>
      registry.call(`far__${RESEARCH}`, { topic: 'python', ambiguous }, options);
    const results = await Promise.all([
      research(false, { onProgress: ({ message }) => messages.push(message) }),
      research(true, { onElicit: choose('snake') }),
      research(true, { onElicit: choose('comedy') }),
    ]);
    expect(results.map((result) => textOf(result).split('\n')[0])).toEqual([
      '# Research Report: python',
      '# Research Report: python (snake)',
      '# Research Report: python (comedy)',
    ]);
    expect(messages.length).toBeGreaterThan(1);
    expect(messages).toEqual([...new Set(messages)]);
    expect(JSON.stringify(results)).not.toContain('related-task');
  });

  it("are awaited through an adapter around either SDK's client", async () => {
    const texts = await Promise.all(
      ['v1', 'legacy'].map(async (kind) => {
        const adapter = new McpToolAdapter(await connect(kind, [EVERYTHING]));
        await adapter.initialize();
        const tool = adapter.getToolCallbacks().find(({ name }) => name === RESEARCH);
        return textOf(await tool.execute({ topic: kind })).split('\n')[0];
      }),
    );
    expect(texts).toEqual(['# Research Report: v1', '# Research Report: legacy']);
  });
});

describe("a real server's tasks, in the form of 2026", () => {
  const job = (name, execute) => defineTool({ name, task: 'required', execute });
  async function gatewayTo(tools, { entry, start = boot, ...options } = {}) {
    const upstream = await serve({ tools, limits: { shutdownMs: 0 } });
    const far = { url: upstream.url, prefix: '', ...entry?.(upstream.url) };
    return { upstream, ...(await start({ mcpServers: { far }, ...options })) };
  }

  it('gives progress, and then the result as it is', async () => {
    const { tool, run } = heldTool({ task: 'required' });
    const { registry } = await gatewayTo([tool]);
    const messages = [];
    const result = registry.call('held', {}, { onProgress: ({ message }) => messages.push(message) });
    const { context, finish } = await run();
    context.progress(1, 12, 'January');
    await until(() => messages.length > 0);
    finish({ total: 3, refund: null });
    expect([(await result).structuredContent, messages]).toEqual([{ total: 3, refund: null }, ['January']]);
  });

  it('asks each question once', async () => {
    const word = z.object({ word: z.string() });
    const { registry } = await gatewayTo([
      job('ask', async (_input, { elicit }) => [
        (await elicit('First?', word)).content.word,
        (await elicit('Second?', word)).content.word,
      ]),
    ]);
    const asked = [];
    const onElicit = ({ message }) => ({ ...ACCEPT, content: { word: String(asked.push(message)) } });
    expect(JSON.parse(textOf(await registry.call('ask', {}, { onElicit })))).toEqual(['1', '2']);
    expect(asked).toEqual(['First?', 'Second?']);
  });

  it('tells an error result from a failed task', async () => {
    const { registry } = await gatewayTo([
      job('refuse', () => Promise.reject(new ToolError('No such year.'))),
      job('crash', () => Promise.reject(new Error('password=hunter2'))),
    ]);
    const [refused, crashed] = await Promise.all(
      ['refuse', 'crash'].map((name) => failureOf(registry.call(name))),
    );
    expect(refused).toMatchObject({ code: 'MCP_TOOL_ERROR', content: [{ text: 'No such year.' }] });
    expect(crashed).toMatchObject({ code: 'TOOL_FAILED', message: expect.stringMatching(/Reference/) });
  });

  it.each([
    ['its signal aborts', (signal) => ({ signal }), 'ABORTED'],
    ['its own timeout ends', () => ({ timeoutMs: 1000 }), 'TIMEOUT'],
  ])('cancels the task, as its own user, when %s', async (_when, optionsFor, code) => {
    const { tool, run } = heldTool({ task: 'required' });
    const { registry } = await gatewayTo([tool], { entry: perUserEntry });
    const controller = new AbortController();
    const options = { ...as('ann'), ...optionsFor(controller.signal), onProgress: () => controller.abort() };
    const failure = failureOf(registry.call('held', {}, options));
    const { context } = await run();
    context.progress(1);
    expect((await failure).code).toBe(code);
    expect(await aborted(context.signal)).toMatchObject({ code: 'ABORTED' });
  });

  it('cancels the task when nobody can answer its question', async () => {
    const signals = [];
    const { registry } = await gatewayTo([
      job('ask', (_input, { confirm, signal }) => (signals.push(signal), confirm('Sure?'))),
    ]);
    expect((await failureOf(registry.call('ask'))).message).toMatch(/onElicit/);
    expect(await aborted(signals[0])).toMatchObject({ code: 'ABORTED' });
  });

  it('outlasts the default timeout, while the server answers for it', async () => {
    const { tool, run } = heldTool({ task: 'required' });
    const { registry } = await gatewayTo([tool], { limits: { timeoutMs: 900 } });
    const result = registry.call('held');
    const { finish } = await run();
    setTimeout(finish, 2000, 'late');
    expect(textOf(await result)).toBe('late');
  });

  it('is awaited for the client of a gateway', async () => {
    const entry = () => ({ expose: true });
    const { url } = await gatewayTo([job('report', () => 'done')], { start: serve, entry });
    expect(textOf(await taskClient(url).call('report'))).toBe('done');
  });
});

describe('a remote task under faults', () => {
  const working = { taskId: 'one', status: 'working', pollInterval: 1 };
  const done = { content: [{ type: 'text', text: 'done' }] };
  const withTask = (handlers, options) =>
    bootWithRemote(
      {
        'tools/list': () => ({ tools: [listed('t', { execution: { taskSupport: 'required' } })] }),
        'tools/call': () => ({ task: working }),
        'tasks/get': () => working,
        'tasks/result': never,
        'tasks/cancel': () => ({ ...working, status: 'cancelled' }),
        ...handlers,
      },
      options,
    );

  it('is followed across cut connections, and started once', async () => {
    let cuts = 0;
    const cut = (_params, response) => void (cuts++, response.destroy());
    const { registry, remote } = await withTask({
      'tasks/get': cut,
      'tasks/result': (params, response) => (cuts < 5 ? cut(params, response) : done),
    });
    expect(textOf(await registry.call('far__t'))).toBe('done');
    expect([remote.count('tools/call'), remote.count('tasks/cancel')]).toEqual([1, 0]);
  });

  it.each([
    [
      'is forgotten',
      () => ({ error: { code: -32602, message: 'Task not found' } }),
      { code: 'CONNECTION_LOST', message: expect.stringContaining('may have run') },
    ],
    [
      'is cancelled by another',
      () => ({ ...working, status: 'cancelled' }),
      { code: 'TOOL_FAILED', message: expect.stringContaining('was cancelled') },
    ],
    ['is answered with something else', () => ({ status: 7 }), { code: 'INVALID_OUTPUT' }],
  ])('fails when it %s, and is not started again', async (_what, get, expected) => {
    const { registry, remote } = await withTask({ 'tasks/get': get });
    expect(await failureOf(registry.call('far__t'))).toMatchObject(expected);
    expect(remote.count('tools/call')).toBe(1);
  });

  it("ends at its entry's timeout without news, and is then cancelled and polled no more", async () => {
    const { registry, remote } = await withTask({}, { timeoutMs: 600 });
    expect((await failureOf(registry.call('far__t'))).code).toBe('TIMEOUT');
    await until(() => remote.count('tasks/cancel') === 1);
    const polls = remote.count('tasks/get');
    // The server asks for a poll each millisecond.
    expect(polls).toBeLessThan(15);
    await failureOf(registry.call('far__t'));
    expect(remote.count('tasks/get')).toBeLessThan(polls + 15);
  });

  it('is polled no sooner than its server asks, though that is longer than the default timeout', async () => {
    const times = [];
    const slow = { ...working, pollInterval: 700 };
    const remote = await scriptedRemote({
      'tools/call': () => (times.push(performance.now()), { task: slow }),
      'tasks/result': () => until(() => times.length === 2).then(() => done),
      'tasks/get': () => (times.push(performance.now()), { ...slow, status: 'completed', result: done }),
    });
    const { registry } = await boot({ mcpServers: { far: { url: remote.url } }, limits: { timeoutMs: 600 } });
    expect(textOf(await registry.call('far__t'))).toBe('done');
    expect(times[1] - times[0]).toBeGreaterThan(690);
  });

  it('gets an answer once, though it goes on showing the question', async () => {
    const params = { mode: 'form', message: 'Sure?', requestedSchema: { type: 'object', properties: {} } };
    const asking = {
      ...working,
      status: 'input_required',
      inputRequests: { one: { method: 'elicitation/create', params } },
    };
    const { registry, remote } = await withTask({
      'tasks/get': () => asking,
      'tasks/result': () => until(() => remote.count('tasks/get') >= 5).then(() => done),
      'tasks/update': () => ({}),
    });
    expect(textOf(await registry.call('far__t', {}, { onElicit: () => ({ action: 'accept' }) }))).toBe(
      'done',
    );
    expect(remote.count('tasks/update')).toBe(1);
  });

  it('takes a result from a server that was asked for a task, and data that only looks like one', async () => {
    const { registry, remote } = await withTask({ 'tools/call': () => ({ ...done, task: working }) });
    expect([textOf(await registry.call('far__t')), remote.count('tasks/get')]).toEqual(['done', 0]);
  });
});
