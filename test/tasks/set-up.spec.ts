import { readFileSync } from 'node:fs';
import { Controller, Get, Injectable } from '@nestjs/common';
import { defineTool, RouteTool, ToolRegistry } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { credentialOf } from '../../lib/call/app-credential.js';
import { Identities } from '../../lib/call/identity.js';
import { digest } from '../../lib/support/text.js';
import { restoreCaller } from '../../lib/features/tasks/kept-caller.js';
import { Seal } from '../../lib/support/seal.js';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { fixture } from '../support/processes.js';
import { taskClient } from '../support/tasks.js';
import { as, perUserEntry, userUpstream } from '../support/user-upstream.js';
import { failureOf } from '../support/waiting.js';

const REPLICA = await precompiledFixture('task-replica.ts');

const report = defineTool({ name: 'report', task: true, execute: () => 'done' });
const plain = (name) => defineTool({ name, execute: () => name });

describe('a wrong set-up of tasks', () => {
  @Controller()
  class Exports {
    @Get('export')
    @RouteTool({ task: true })
    run() {}
  }

  it.each([
    [{ tasks: { concurrency: 0 } }, /tasks\.concurrency/],
    [{ tasks: { ttl: 1000 } }, /ttl/],
    [{ tasks: { keep: 'authorization' } }, /tasks\.keep.*\['authorization'\]/s],
    [{ tasks: { queue: { add() {} } } }, /tasks\.queue.*BullMqQueue/s],
    [
      { tasks: { queue: new BullMqQueue({ connection: 'redis://127.0.0.1:1' }) } },
      /needs server\.stateSecret/,
    ],
    [{ tasks: { worker: false } }, /in memory, where no other process can run them/],
    [{ controllers: [Exports] }, /Exports\.run: .* tasks: \{ keep: \['authorization'\] \}/],
    [{ tools: [report, plain('task_status')] }, /"task_status".*"report". Rename it/],
  ])('stops the boot: %#', async (options, message) => {
    expect((await failureOf(serve(options))).message).toMatch(message);
  });

  it('is refused where the tool or the queue is made', () => {
    expect(() => defineTool({ name: 'report', task: 'optional', execute() {} })).toThrow(/task/);
    expect(() => new BullMqQueue({})).toThrow(/connection.*redis:\/\//s);
    expect(() => new BullMqQueue({ connection: {}, name: 'a:b' })).toThrow(/without ":"/);
  });
});

describe('an app without task tools', () => {
  it('offers no extension, and keeps a tool of its own called task_status', async () => {
    const client = await connect('modern', (await serve({ tools: [plain('task_status')] })).url);
    expect(client.getServerCapabilities().extensions).toBeUndefined();
    expect(await client.names()).toEqual(['task_status']);
    expect(textOf(await client.call('task_status'))).toBe('task_status');
    await expect(client.call('task_cancel', { taskId: 'one' })).rejects.toThrow(/task_cancel/);
  });
});

describe('a task tool', () => {
  it.each(CLIENTS)('serves a %s client over stdio', async (kind) => {
    const client = await connect(kind, [REPLICA, 'stdio']);
    const { taskId } = (await client.call('wait', { ms: 600 })).structuredContent;
    let result;
    do result = await client.call('task_status', { taskId });
    while (result.structuredContent?.taskId);
    expect(textOf(result)).toBe('done');
  });

  it('can be called from a hook, before the worker has started, and outside an app', async () => {
    @Injectable()
    class WarmUp {
      constructor(private readonly registry: ToolRegistry) {}
      async onModuleInit() {
        this.result = await this.registry.call('report');
      }
    }
    const { moduleRef } = await boot({ tools: [report], providers: [WarmUp] });
    expect([textOf(moduleRef.get(WarmUp).result), textOf(await report.execute())]).toEqual(['done', 'done']);
  });

  it("reaches its caller's own account on a remote server, with the token that is kept", async () => {
    const { url } = await userUpstream();
    const relay = defineTool({
      name: 'relay',
      task: true,
      execute: (_input, { request, auth }) => registry.call('far__whoami', {}, { request, auth }),
    });
    const { registry } = await boot({
      tools: [relay],
      mcpServers: { far: perUserEntry(url) },
      tasks: { keep: ['Authorization'] },
    });
    const results = await Promise.all(['ann', 'bob'].map((user) => registry.call('relay', {}, as(user))));
    expect(results.map(textOf)).toEqual(['ann', 'bob']);
  });
});

describe('stored tasks of format 1', () => {
  /** An app whose queue holds the tasks of a file of examples. */
  async function serveStored(file) {
    const { stateSecret, tasks } = JSON.parse(readFileSync(fixture(`formats/${file}`), 'utf8'));
    const stored = new Map(Object.values(tasks).map(({ id, fields }) => [id, fields]));
    const queue = {
      isDurable: true,
      read: async (id, names) => names.map((name) => stored.get(id)[name]),
      ...Object.fromEntries(
        ['open', 'add', 'work', 'noteFetched', 'stopWork', 'close'].map((name) => [name, async () => {}]),
      ),
    };
    return { tasks, ...(await serve({ tools: [report], tasks: { queue }, server: { stateSecret } })) };
  }

  it('are read from their head, with the data of their error', async () => {
    const { url, tasks } = await serveStored('task-v1-with-head.json');
    const get = (user) =>
      taskClient(url, { authorization: `Bearer ${user}` }).get({ taskId: tasks.refused.id });
    expect((await get('ann')).result).toMatchObject({ isError: true, structuredContent: { retryAfter: 30 } });
    expect(await get('bob')).toBeUndefined();
  });

  it('are read', async () => {
    const { url, tasks } = await serveStored('tasks-v1.json');
    const get = ({ id }, user = 'ann') =>
      taskClient(url, { authorization: `Bearer ${user}` }).get({ taskId: id });
    expect(await get(tasks.completed)).toMatchObject({ result: { content: [{ text: '42 orders' }] } });
    expect(await get(tasks.failed)).toMatchObject({ status: 'failed', error: { code: -32603 } });
    expect(await get(tasks.asking)).toMatchObject({ status: 'working' });
    expect(await get(tasks.completed, 'bob')).toBeUndefined();
  });

  /** The caller that a worker makes of a stored record, in an app whose rule for the server `crm` gives everybody one key. */
  function jobCallerOf(stateSecret, id, record, actAs) {
    const task = new Seal(stateSecret, 'task').open(`${id}/record`, record);
    const identities = new Identities({}, console);
    identities.setKeyRule('crm', () => 'a guess');
    const caller = restoreCaller(task, { identities, actAs });
    return { ...caller, identity: identities.of(caller) };
  }

  it('give a job its identity and its data, if they have them', () => {
    const { stateSecret, id, record } = JSON.parse(
      readFileSync(fixture('formats/task-v1-with-identity.json'), 'utf8'),
    );
    const { request, identity } = jobCallerOf(stateSecret, id, record);
    expect([identity.id, identity.keyFor('crm')]).toEqual(['acme/ann', digest('key-of-ann')]);
    expect(request).toMatchObject({
      headers: { 'x-region': 'eu' },
      tenant: { id: 'acme', since: new Date(0) },
    });
    expect(() => request.db).toThrow('was not kept');
  });

  it('give a job a new credential, if they had one from actAs', async () => {
    const { stateSecret, id, record } = JSON.parse(
      readFileSync(fixture('formats/task-v1-acting-as.json'), 'utf8'),
    );
    const caller = jobCallerOf(stateSecret, id, record, ({ subject }) => ({ user: { id: subject } }));
    expect(caller.request.user).toEqual({ id: 'ann', isAdmin: true, tenant: 'acme' });
    await credentialOf(caller).applyTo(caller.request);
    expect(caller.request.user).toEqual({ id: 'ann', tenant: 'acme' });
  });

  it("give a job no key for a user's server, if they have none", () => {
    const { stateSecret, tasks } = JSON.parse(readFileSync(fixture('formats/tasks-v1.json'), 'utf8'));
    const { request, identity } = jobCallerOf(stateSecret, tasks.asking.id, tasks.asking.fields.record);
    expect([request.headers.host, identity.keyFor('crm')]).toEqual([expect.any(String), undefined]);
  });
});
