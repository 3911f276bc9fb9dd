import { AsyncLocalStorage } from 'node:async_hooks';
import {
  Controller,
  Get,
  Headers,
  Inject,
  Param,
  ParseIntPipe,
  Scope,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import {
  defineTool,
  EnableTool,
  getToolContext,
  RouteTool,
  Tool,
  ToolCtx,
  ToolError,
} from 'nestjs-mcp-tools';
import { map } from 'rxjs';
import { z } from 'zod';
import { serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { ACCEPT } from '../support/questions.js';
import { heldTool, SECRET, taskClient, WITH_TASKS } from '../support/tasks.js';
import { aborted, failureOf, until } from '../support/waiting.js';

const job = (name, execute, options) => defineTool({ name, task: true, execute, ...options });
const as = (user) => ({ authorization: `Bearer ${user}` });
const requestOf = (context) => context.switchToHttp().getRequest();

/** Takes `Bearer <name>` for a user of that name. */
const signIn = {
  canActivate(context) {
    const request = requestOf(context);
    const id = request.headers.authorization?.slice('Bearer '.length).split('.')[0];
    return Boolean((request.user = id && { id }));
  },
};

/** Tokens of one OAuth client, such as `ann.reports` for Ann with that scope. */
const oneOAuthClient = (app) =>
  app.use((request, _response, next) => {
    const token = request.headers.authorization.slice('Bearer '.length);
    const [sub, ...scopes] = token.split('.');
    request.auth = { token, clientId: 'desktop', scopes, extra: { sub, plan: 'gold' } };
    next();
  });

/** What every queue has to do. `newQueue` gives one for a test, or nothing for the one in memory. */
export function describeQueue(newQueue) {
  async function start({ tasks, server, limits, ...options }) {
    const queue = await newQueue();
    const app = await serve({
      ...options,
      tasks: { queue, ...tasks },
      limits: { shutdownMs: 0, ...limits },
      server: { ...(queue && { stateSecret: SECRET }), ...server },
    });
    const events = [];
    app.registry.calls$.subscribe((event) => events.push(event));
    const outcomes = async (count) => {
      await until(() => events.length >= count);
      return events.map(({ outcome }) => outcome);
    };
    return { ...app, events, outcomes, client: taskClient(app.url) };
  }

  describe('a client with the tasks extension', () => {
    it('gets a task at once, its progress as the status, and then the result', async () => {
      const { tool, run } = heldTool();
      const { client, events, outcomes } = await start({ tools: [tool] });
      const task = await client.call('held', { year: 2026 });
      expect(task).toMatchObject({ resultType: 'task', status: 'working', ttlMs: 86_400_000 });
      expect(await client.get(task)).toMatchObject({ taskId: task.taskId, status: 'working' });

      const { context, finish, input } = await run();
      context.progress(1, 12, 'January');
      await client.when(task, ({ statusMessage }) => statusMessage === 'January');
      context.progress(2, 12);
      await client.when(task, ({ statusMessage }) => statusMessage === '2 of 12');
      expect(events).toEqual([]);
      finish({ ...input, gap: null });
      expect(await client.ended(task)).toMatchObject({
        status: 'completed',
        result: { structuredContent: { year: 2026, gap: null } },
      });
      expect(await outcomes(1)).toEqual(['ok']);
      expect(events[0]).toMatchObject({
        name: 'held',
        via: 'http',
        client: { name: 'test' },
        arguments: { year: 2026 },
      });
    });

    it('sees a masked error as a failed task, and any other as an error result', async () => {
      const { client, log, outcomes, events } = await start({
        tools: [
          job('crash', () => Promise.reject(new Error('password hunter2'))),
          job('refuse', () => Promise.reject(new ToolError('No such year.'))),
          job('large', () => 'x'.repeat(2000)),
        ],
        limits: { maxResultBytes: 1000 },
      });
      const crashed = await client.run('crash');
      expect(crashed).toMatchObject({
        status: 'failed',
        error: { message: expect.stringMatching(/Reference/) },
      });
      expect(JSON.stringify(crashed)).not.toContain('hunter2');
      expect(log.text()).toContain('hunter2');
      expect(await client.run('refuse')).toMatchObject({
        status: 'completed',
        result: { isError: true, content: [{ text: 'No such year.' }] },
      });
      expect(textOf((await client.run('large')).result)).toMatch(/more than 1000 bytes/);
      expect(await outcomes(3)).toEqual(['TOOL_FAILED', 'TOOL_FAILED', 'RESULT_TOO_LARGE']);
      expect(events[0].error.cause.message).toBe('password hunter2');
    });

    it('cancels a running task through its signal, and a waiting one before it starts', async () => {
      const { tool, run, runs } = heldTool();
      const { client, outcomes } = await start({ tools: [tool], tasks: { concurrency: 1 } });
      const running = await client.call('held', { n: 1 });
      const { context } = await run();
      const waiting = await client.call('held', { n: 2 });
      for (const { taskId } of [waiting, running, running]) await client.send('tasks/cancel', { taskId });
      await aborted(context.signal);

      const last = await client.call('held', { n: 3 });
      (await run(1)).finish('done');
      await client.ended(last);
      await client.send('tasks/cancel', { taskId: last.taskId });
      const statuses = await Promise.all(
        [running, waiting, last].map(async (task) => (await client.get(task)).status),
      );
      expect(statuses).toEqual(['cancelled', 'cancelled', 'completed']);
      expect(runs.map(({ input }) => input.n)).toEqual([1, 3]);
      expect(await outcomes(3)).toEqual(['ABORTED', 'ABORTED', 'ok']);
    });

    it('answers questions one by one, while the job leaves its place to others', async () => {
      const form = z.object({ name: z.string() });
      const { client } = await start({
        tools: [
          job('ask', (_, { elicit }) => Promise.all([elicit('Who?', form), elicit('Who?', form)])),
          job('quick', () => 1),
        ],
        tasks: { concurrency: 1 },
      });
      const task = await client.call('ask');
      const { taskId, inputRequests } = await client.when(
        task,
        (now) => Object.keys(now.inputRequests ?? {}).length === 2,
      );
      expect((await client.run('quick')).status).toBe('completed');

      const [first, second] = Object.keys(inputRequests);
      const update = (key, answer) =>
        client.send('tasks/update', { taskId, inputResponses: { [key]: answer } });
      expect((await update(first, { action: 'maybe' })).error.code).toBe(-32602);
      await update(first, { action: 'accept', content: { name: 'Ann' } });
      await update(first, { action: 'accept', content: { name: 'Eve' } });
      expect(Object.keys((await client.get(task)).inputRequests)).toEqual([second]);
      await update(second, { action: 'decline' });
      expect((await client.ended(task)).result.structuredContent).toEqual([
        { action: 'accept', content: { name: 'Ann' } },
        { action: 'decline' },
      ]);
    });

    it('is not kept waiting by a question that it cannot be asked', async () => {
      const { url } = await start({ tools: [job('ask', (_, { confirm }) => confirm('Sure?'))] });
      const { result } = await taskClient(url, {}, { extensions: WITH_TASKS.extensions }).run('ask');
      expect(textOf(result)).toMatch(/does not support elicitation/);
    });
  });

  describe.each(CLIENTS)('a %s client without the extension', (kind) => {
    it('gets a quick result as from any tool, with progress and questions', async () => {
      const { tool, run } = heldTool();
      const { url, outcomes } = await start({ tools: [tool] });
      const asked = [];
      const client = await connect(kind, url, { onElicit: ({ message }) => (asked.push(message), ACCEPT) });
      const reports = [];
      const result = client.call('held', {}, { onprogress: (report) => reports.push(report) });
      const { context, finish } = await run();
      context.progress(1, 2, 'Half');
      await until(() => reports.length);
      finish([await context.confirm('Sure?'), await context.confirm('Sure?')].join());
      expect(textOf(await result)).toBe('true,true');
      expect(reports[0]).toMatchObject({ progress: 1, total: 2, message: 'Half' });
      expect(asked).toEqual(['Sure?', 'Sure?']);
      expect(await outcomes(1)).toEqual(['ok']);
    });

    const node = z.object({
      status: z.literal('ready'),
      get parts() {
        return z.array(node);
      },
    });
    it.each([
      ['a recursive object', node, { status: 'ready', parts: [{ status: 'ready', parts: [] }] }],
      ['an array', z.array(z.number()), [1]],
    ])(
      'gets an id that passes the output schema of %s, and the result from task_status',
      async (_, outputSchema, value) => {
        const { tool, run } = heldTool({ outputSchema });
        const { url, outcomes } = await start({ tools: [tool], tasks: { waitMs: 30 } });
        const client = await connect(kind, url, { onElicit: () => ACCEPT });
        expect(await client.names()).toEqual(['held', 'task_cancel', 'task_status']);
        const first = await client.call('held');
        const { taskId } = first.structuredContent;
        expect(first.isError).toBeFalsy();
        expect(textOf(first)).toMatch(new RegExp(`${taskId}.*Call task_status with this taskId, again`));

        const { context, finish } = await run();
        context.progress(1, 2, 'Half');
        const status = () => client.call('task_status', { taskId });
        await until(async () => (await status()).structuredContent.statusMessage === 'Half');
        void context.confirm('Sure?').then(() => finish(value));
        const last = await until(async () => [await status()].find((now) => !now.structuredContent.taskId));
        expect(JSON.parse(textOf(last))).toEqual(value);
        expect(await outcomes(1)).toEqual(['ok']);
      },
    );

    it('cancels with task_cancel, or by giving up its request', async () => {
      const { tool, run } = heldTool();
      const quick = await start({ tools: [tool], tasks: { waitMs: 0 } });
      const client = await connect(kind, quick.url);
      const { taskId } = (await client.call('held')).structuredContent;
      const { context } = await run(0);
      expect((await client.call('task_cancel', { taskId })).structuredContent).toEqual({
        taskId,
        status: 'cancelled',
      });
      await aborted(context.signal);
      expect(await client.call('task_status', { taskId })).toMatchObject({
        isError: true,
        content: [{ text: 'Tool "held" was cancelled.' }],
      });

      const patient = await start({ tools: [tool] });
      const controller = new AbortController();
      const failure = failureOf(
        (await connect(kind, patient.url)).call('held', {}, { signal: controller.signal }),
      );
      const second = await run(1);
      controller.abort();
      await Promise.all([failure, aborted(second.context.signal)]);
      expect(await patient.outcomes(1)).toEqual(['ABORTED']);
    });

    it("is refused a tool with task: 'required', which brings no tools of its own", async () => {
      const { tool, runs } = heldTool({ task: 'required' });
      const client = await connect(kind, (await start({ tools: [tool] })).url);
      expect(await client.names()).toEqual(['held']);
      const refusal = await client.call('held').then(textOf, (error) => `${error.code} ${error.message}`);
      expect(refusal).toMatch(kind === 'modern' ? /^-32021 .*only as a task/ : /only as a task/);
      expect(runs).toEqual([]);
    });
  });

  describe('what comes before the queue', () => {
    it('refuses scopes, guards, invalid arguments and a no at once, and passes each only once', async () => {
      const seen = { guards: 0, runs: 0, questions: 0 };
      @EnableTool()
      class Tools {
        @Tool({ task: true, scopes: ['admin'] }) scoped() {
          seen.runs++;
        }
        @Tool({ task: true, confirm: true })
        @UseGuards({
          canActivate: (context) => (seen.guards++, requestOf(context).headers['x-pass'] === 'yes'),
        })
        report(year: number) {
          return (seen.runs++, year);
        }
      }
      const { url, client, outcomes } = await start({ providers: [Tools] });
      const passing = { 'x-pass': 'yes' };
      const answers = [{ action: 'decline' }, ACCEPT];
      const asked = await connect('modern', url, {
        headers: passing,
        onElicit: () => answers[seen.questions++],
      });
      for (const refused of [
        await client.call('scoped'),
        await client.call('report', { year: 1 }),
        await taskClient(url, passing).call('report', { year: 'soon' }),
        await asked.call('report', { year: 1 }),
      ])
        expect(refused).toMatchObject({ isError: true });
      expect(seen.runs).toBe(0);

      expect(textOf(await asked.call('report', { year: 7 }))).toBe('7');
      // The guards see each of a 2026 client's requests, and a question takes two.
      expect(seen).toEqual({ guards: 6, runs: 1, questions: 2 });
      expect(await outcomes(5)).toEqual(['FORBIDDEN', 'FORBIDDEN', 'INVALID_ARGUMENTS', 'FORBIDDEN', 'ok']);
    });

    it('refuses a task when the queue is full, and takes one again when it has room', async () => {
      const { tool, runs } = heldTool();
      const { client } = await start({ tools: [tool], tasks: { concurrency: 1 }, limits: { maxTasks: 4 } });
      const accepted = [];
      const refusal = await until(async () => {
        const answer = await client.call('held');
        return answer.taskId ? void accepted.push(answer) : answer;
      });
      expect(textOf(refusal)).toMatch(/queue is full. It is safe to try again/);
      expect(accepted.length).toBeLessThanOrEqual(5);
      for (const [index, task] of accepted.entries()) {
        (await until(() => runs[index])).finish(index);
        expect(textOf((await client.ended(task)).result)).toBe(String(index));
      }
      await until(async () => (await client.call('held')).taskId);
    });
  });

  describe('users who share the queue', () => {
    const clientsOf = ({ url }) => ['greedy', 'ann'].map((user) => taskClient(url, as(user)));

    it('take turns, each in their own order, and none can fill it', async () => {
      const { tool, run, runs } = heldTool();
      const [greedy, ann] = clientsOf(
        await start({ tools: [tool], tasks: { concurrency: 1 }, limits: { maxTasks: 40 } }),
      );
      await greedy.call('held', { job: 0 });
      await run();
      let accepted = 1;
      while ((await greedy.call('held', { job: accepted })).taskId) accepted++;
      // On Redis, the job that runs is not counted.
      expect([30, 31]).toContain(accepted);
      for (const job of ['a', 'b']) expect(await ann.call('held', { job })).toHaveProperty('taskId');
      for (let index = 0; index < 5; index++) (await run(index)).finish();
      await run(5);
      expect(runs.map(({ input }) => input.job)).toEqual([0, 1, 'a', 2, 'b', 3]);
    });

    it('each find room for a question, and are told UNAVAILABLE past their share', async () => {
      const app = await start({
        tools: [job('ask', (_, { confirm }) => confirm('Sure?'))],
        limits: { maxOpenQuestions: 4 },
      });
      const [greedy, ann] = clientsOf(app);
      const asked = async (client) =>
        client.when(await client.call('ask'), ({ status }) => status !== 'working');
      for (let count = 0; count < 3; count++) expect((await asked(greedy)).status).toBe('input_required');
      expect(textOf((await asked(greedy)).result)).toMatch(/open questions. It is safe to try again/);
      expect(await app.outcomes(1)).toEqual(['UNAVAILABLE']);
      expect((await asked(ann)).status).toBe('input_required');
    });
  });

  describe('a task with long arguments and a long result', () => {
    const text = 'x'.repeat(200_000);

    it('gives them whole to its guards, its job, its owner and its event', async () => {
      const seen = new Set();
      const guard = {
        canActivate(context) {
          seen.add(getToolContext(context).arguments.text.length);
          return signIn.canActivate(context);
        },
      };
      @EnableTool()
      class Tools {
        @Tool({ task: true }) @UseGuards(guard) echo(text: string, @ToolCtx() { signal }) {
          return text.startsWith('x') ? text : aborted(signal);
        }
      }
      const { url, events, outcomes } = await start({ providers: [Tools] });
      const ann = taskClient(url, { ...as('ann'), 'x-api-key': 'key' });
      const task = await ann.call('echo', { text });
      expect(textOf((await ann.ended(task)).result)).toBe(text);
      expect(await taskClient(url, as('bob')).get(task)).toBeUndefined();
      const { taskId } = await ann.call('echo', { text: text.toUpperCase() });
      await ann.send('tasks/cancel', { taskId });
      expect(await outcomes(2)).toEqual(['ok', 'ABORTED']);
      expect([[...seen], events.map((event) => event.arguments.text.length)]).toEqual([
        [200_000],
        [200_000, 200_000],
      ]);
    });

    it('waits for room for its arguments, while short jobs run', async () => {
      const { tool, run, runs } = heldTool();
      const { client } = await start({ tools: [tool], limits: { maxPendingBytes: 2_000_000 } });
      for (const args of [{ text }, { text }, { short: true }]) await client.call('held', args);
      expect((await run(1)).input).toEqual({ short: true });
      runs[0].finish();
      expect((await run(2)).input).toEqual({ text });
    });
  });

  it('lets a job end, and stores its result, before the providers close', async () => {
    const pool = { isOpen: true, onModuleDestroy: () => (pool.isOpen = false) };
    const { tool, run } = heldTool();
    const { registry, close } = await start({
      tools: [tool],
      providers: [{ provide: 'pool', useValue: pool }],
      limits: { shutdownMs: 10_000 },
    });
    const result = registry.call('held');
    const { finish } = await run();
    const closed = close();
    setTimeout(() => finish(`open: ${pool.isOpen}`), 100);
    expect(textOf(await result)).toBe('open: true');
    await closed;
    expect(pool.isOpen).toBe(false);
  });

  it('runs a task tool that an onModuleDestroy hook calls', async () => {
    const flush = job('flush', () => 'flushed');
    const cache = { onModuleDestroy: async () => (cache.said = textOf(await registry.call('flush'))) };
    const { registry, close } = await start({
      tools: [flush],
      providers: [{ provide: 'cache', useValue: cache }],
    });
    await close();
    expect(cache.said).toBe('flushed');
  });

  describe('whose a task is', () => {
    async function expectNotFound(url, headers, { taskId }) {
      for (const method of ['tasks/get', 'tasks/cancel', 'tasks/update']) {
        const more = method === 'tasks/update' && { inputResponses: {} };
        const { error } = await taskClient(url, headers).send(method, { taskId, ...more });
        expect(error).toMatchObject({ code: -32602, message: expect.stringContaining('Task not found') });
      }
      const plain = await connect('v1', url, { headers });
      for (const name of ['task_status', 'task_cancel'])
        expect(textOf(await plain.call(name, { taskId }))).toMatch(/^Task not found/);
    }

    it('is not found by another user of the same OAuth client, or without its scope, or under a made-up id', async () => {
      const { tool, run } = heldTool({ scopes: ['reports'] });
      const identify = ({ auth }) => auth.token.split('.')[0];
      for (const server of [{}, { identify }]) {
        const { url } = await start({ tools: [tool], main: oneOAuthClient, server });
        const ann = taskClient(url, as('ann.reports'));
        const task = await ann.call('held');
        await expectNotFound(url, as('bob.reports'), task);
        await expectNotFound(url, as('ann'), task);
        for (const taskId of ['meta', crypto.randomUUID()])
          await expectNotFound(url, as('ann.reports'), { taskId });
        expect((await ann.get(task)).status).toBe('working');
        (await run(server.identify ? 1 : 0)).finish();
      }
    });

    it("follows the user whom the tool's own guard names, with a new token too", async () => {
      @EnableTool()
      class Tools {
        @Tool({ task: true })
        @UseGuards(signIn)
        mine(@ToolCtx() { request }) {
          return request.user.id;
        }
      }
      const { url } = await start({ providers: [Tools] });
      const task = await taskClient(url, as('ann.first')).call('mine');
      expect(textOf((await taskClient(url, as('ann.second')).ended(task)).result)).toBe('ann');
      await expectNotFound(url, as('bob'), task);
      await expectNotFound(url, {}, task);
    });

    it('is gone when its time is up, which also aborts its job', async () => {
      const { tool, run, runs } = heldTool();
      const { url, client, outcomes } = await start({ tools: [tool], tasks: { ttlMs: 600 } });
      const task = await client.call('held');
      expect((await aborted((await run()).context.signal)).code).toBe('TIMEOUT');
      await until(async () => !(await client.get(task)));
      await expectNotFound(url, {}, task);
      expect([await outcomes(1), runs.length]).toEqual([['TIMEOUT'], 1]);
    });
  });

  describe('the worker', () => {
    it('runs request scope, middleware and interceptors once, for the right user', async () => {
      const steps = [];
      @EnableTool({ scope: Scope.REQUEST })
      class Tools {
        constructor(@Inject(REQUEST) private readonly request) {}

        @Tool({ task: true })
        @UseGuards(signIn)
        @UseInterceptors({ intercept: (_context, next) => next.handle().pipe(map((value) => `<${value}>`)) })
        async who() {
          await new Promise(setImmediate);
          return this.request.user.id;
        }
      }
      const middleware = [(call, next) => (steps.push(call.request.user.id), next())];
      const { url, events, outcomes } = await start({ providers: [Tools], middleware });
      const users = Array.from({ length: 30 }, (_, index) => `user${index}`);
      const results = await Promise.all(users.map((user) => taskClient(url, as(user)).run('who')));
      expect(results.map(({ result }) => textOf(result))).toEqual(users.map((user) => `<${user}>`));
      await outcomes(30);
      expect(steps.sort()).toEqual(users.sort());
      expect(events.map(({ request }) => request.user.id).sort()).toEqual(users);
    });

    it.each([
      [undefined, { token: '', secrets: [] }],
      [['Authorization', 'x-api-key'], { token: 'ann.reports', secrets: ['authorization', 'x-api-key'] }],
    ])(
      'gets the claims and the headers, and of the credentials only those in keep: %j',
      async (keep, expected) => {
        const { tool, run } = heldTool();
        const secrets = { ...as('ann.reports'), 'x-api-key': 'k', 'x-csrf-token': 't', cookie: 'sid=1' };
        const { url } = await start({ tools: [tool], main: oneOAuthClient, tasks: { keep } });
        await taskClient(url, { ...secrets, 'x-tenant': 'acme' }).call('held');
        const { context, finish } = await run();
        expect(context.auth).toMatchObject({
          token: expected.token,
          scopes: ['reports'],
          extra: { plan: 'gold' },
        });
        expect(context.request.auth).toBe(context.auth);
        expect(context.request.headers).toMatchObject({ host: new URL(url).host, 'x-tenant': 'acme' });
        expect(Object.keys(secrets).filter((name) => name in context.request.headers)).toEqual(
          expected.secrets,
        );
        finish();
      },
    );

    it('runs a route with its own guards and pipes, for a caller with a credential', async () => {
      @Controller('reports')
      class Reports {
        @Get(':year')
        @RouteTool({ name: 'report', task: true })
        @UseGuards({ canActivate: (context) => requestOf(context).headers.authorization === 'Bearer ann' })
        read(@Param('year', ParseIntPipe) year: number, @Headers('authorization') authorization) {
          return { year, authorization };
        }
      }
      const { url, client } = await start({ controllers: [Reports], tasks: { keep: ['authorization'] } });
      const run = async (user) => (await taskClient(url, as(user)).run('report', { year: 2026 })).result;
      expect((await run('ann')).structuredContent).toEqual({ year: 2026, authorization: 'Bearer ann' });
      // A refusal is the call's own result, since nothing was queued.
      for (const stranger of [taskClient(url, as('bob')), client])
        expect(textOf(await stranger.call('report', { year: 2026 }))).toMatch(/^403/);
    });

    it('runs no more jobs at once than its concurrency, and outside the async context of any caller', async () => {
      const storage = new AsyncLocalStorage();
      const [stores, seen] = [new Set(), { now: 0, most: 0 }];
      const tool = job('count', async () => {
        stores.add(storage.getStore());
        seen.most = Math.max(seen.most, ++seen.now);
        await until(() => seen.most >= 10);
        await new Promise((resolve) => setTimeout(resolve, 20));
        seen.now--;
      });
      const { registry } = await start({ tools: [tool] });
      await Promise.all(
        Array.from({ length: 30 }, (_, user) => storage.run(user, () => registry.call('count'))),
      );
      expect([seen.most, [...stores]]).toEqual([10, [undefined]]);
    });

    it("is bound by the tool's own timeout, and not by those of calls", async () => {
      const slow = () => new Promise((resolve) => setTimeout(resolve, 400, 'done'));
      const { registry, client } = await start({
        tools: [job('slow', slow), job('bounded', slow, { timeoutMs: 50 })],
        limits: { timeoutMs: 150, maxTotalMs: 200 },
      });
      expect(textOf(await registry.call('slow'))).toBe('done');
      expect(textOf((await client.run('slow')).result)).toBe('done');
      expect((await failureOf(registry.call('bounded'))).code).toBe('TIMEOUT');
    });
  });

  describe('registry.call', () => {
    it('waits for the result, with progress, questions and the code of an error', async () => {
      const { tool, run } = heldTool({ task: 'required' });
      const { registry, events, outcomes } = await start({ tools: [tool] });
      const reports = [];
      const options = {
        request: { user: { id: 7 } },
        onProgress: (report) => reports.push(report),
        onElicit: () => ACCEPT,
      };
      const result = registry.call('held', { at: new Date(0) }, options);
      const { context, finish, input } = await run(0);
      context.progress(1);
      finish({ ...input, user: context.request.user, sure: await context.confirm('Sure?') });
      expect((await result).structuredContent).toEqual({
        at: '1970-01-01T00:00:00.000Z',
        user: { id: 7 },
        sure: true,
      });
      expect(reports).toEqual([{ progress: 1 }]);

      const failure = failureOf(registry.call('held'));
      const second = await run(1);
      expect((await failureOf(second.context.confirm('Sure?'))).message).toMatch(/Pass onElicit/);
      second.fail(new ToolError('Not yours.', { code: 'FORBIDDEN' }));
      expect(await failure).toMatchObject({ code: 'FORBIDDEN', message: 'Not yours.' });
      expect([await outcomes(2), events[0].via]).toEqual([['ok', 'FORBIDDEN'], 'process']);
    });

    it('cancels the task when its signal aborts or its own timeout ends', async () => {
      const { tool, run } = heldTool();
      const { registry, outcomes } = await start({ tools: [tool] });
      const controller = new AbortController();
      const cancelled = failureOf(registry.call('held', {}, { signal: controller.signal }));
      await run(0);
      controller.abort();
      expect((await cancelled).code).toBe('ABORTED');
      expect((await failureOf(registry.call('held', {}, { timeoutMs: 500 }))).code).toBe('TIMEOUT');
      for (const index of [0, 1]) await aborted((await run(index)).context.signal);
      expect(await outcomes(2)).toEqual(['ABORTED', 'TIMEOUT']);
    });

    it('does not wait for a place from within a job that holds the last one', async () => {
      const outer = job('outer', () => app.registry.call('inner'));
      const app = await start({ tools: [outer, job('inner', () => 'in')], tasks: { concurrency: 1 } });
      expect(textOf(await app.registry.call('outer'))).toBe('in');
      expect(await app.outcomes(2)).toEqual(['ok', 'ok']);
    });
  });
}
