import { Injectable } from '@nestjs/common';
import { defineTool, InjectTool, ToolRegistry } from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { lastValueFrom, Subject, toArray } from 'rxjs';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { aborted, deferred, never } from '../support/waiting.js';

const tool = (name, options) => defineTool({ name, execute: () => name, ...options });
const names = (tools) => tools.map(({ name }) => name);
const summary = (change) =>
  Object.fromEntries(Object.entries(change).map(([kind, tools]) => [kind, names(tools)]));

describe('ToolRegistry', () => {
  it('keeps the last list of a provider that fails, and logs why', async () => {
    const { registry, log } = await boot();
    const [rows, changes$] = [['a'], new Subject()];
    registry.register({ changes$, getToolCallbacks: () => rows.map((row) => tool(row)) });
    rows.push('no name');
    changes$.next();
    expect(names(registry.list())).toEqual(['a']);
    rows[1] = 'b';
    changes$.next();
    changes$.error(new Error('poll failed'));
    expect(names(registry.list())).toEqual(['a', 'b']);
    expect(log.text()).toMatch(/last list stays.*"no name".*last list stays.*poll failed/s);
  });

  it('lists by name, and filters by source and tags', async () => {
    const { registry } = await boot({
      tools: [tool('z', { tags: ['x'] }), tool('a')],
      mcpServers: { crm: fakeMcpServer([tool('find')]) },
    });
    expect(names(registry.list())).toEqual(['a', 'crm__find', 'z']);
    expect(names(registry.list({ source: 'crm' }))).toEqual(['crm__find']);
    expect(names(registry.list({ tags: ['x', 'y'] }))).toEqual(['z']);
    await expect(registry.call('nope')).rejects.toMatchObject({ code: 'TOOL_NOT_FOUND' });
  });

  it('follows a provider in single steps, until the undo', () => {
    const registry = new ToolRegistry();
    const changes = [];
    registry.changes$.subscribe((change) => changes.push(summary(change)));
    let tools = [tool('a'), tool('b')];
    const changes$ = new Subject();
    const undo = registry.register({ getToolCallbacks: () => tools, changes$ });
    tools = [tool('b'), tool('c')];
    changes$.next();
    undo();
    changes$.next();
    expect(changes).toEqual([
      { added: ['a', 'b'], removed: [], updated: [] },
      { added: ['c'], removed: ['a'], updated: ['b'] },
      { added: [], removed: ['b', 'c'], updated: [] },
    ]);
  });

  it('keeps nothing of a registration that clashes', () => {
    const registry = new ToolRegistry();
    registry.register(tool('a'));
    expect(() => registry.register({ getToolCallbacks: () => [tool('b'), tool('a')] })).toThrow(
      /Two tools are named "a"/,
    );
    expect(names(registry.list())).toEqual(['a']);
  });

  it('never lets a remote tool shadow a local one', async () => {
    const { registry } = await boot({ mcpServers: { crm: fakeMcpServer([tool('find')]) } });
    const undo = registry.register(tool('crm__find'));
    expect(textOf(await registry.call('crm__find'))).toBe('crm__find');
    undo();
    expect(textOf(await registry.call('crm__find'))).toBe('find');
  });

  it('streams progress and then the result', async () => {
    const { registry } = await boot({
      tools: [tool('t', { execute: (_input, { progress }) => (progress(1, 2, 'half'), 'ok') })],
    });
    expect(await lastValueFrom(registry.stream('t').pipe(toArray()))).toEqual([
      { type: 'progress', progress: 1, total: 2, message: 'half' },
      { type: 'result', result: { content: [{ type: 'text', text: 'ok' }] } },
    ]);
  });

  it('cancels the call on unsubscribe', async () => {
    const started = deferred();
    const { registry } = await boot({
      tools: [tool('t', { execute: (_input, { signal }) => (started.resolve(signal), never()) })],
    });
    const subscription = registry.stream('t').subscribe();
    const signal = await started.promise;
    subscription.unsubscribe();
    expect((await aborted(signal)).code).toBe('ABORTED');
  });

  it('tells OnToolsChanged once at boot and on each change, and completes with the app', async () => {
    class Planner {
      added = [];
      onToolsChanged({ added }) {
        this.added.push(names(added));
      }
    }
    const { registry, moduleRef } = await boot({ providers: [Planner], tools: [tool('a')] });
    const completed = lastValueFrom(registry.changes$);
    registry.register(tool('b'));
    expect(moduleRef.get(Planner).added).toEqual([['a'], ['b']]);
    await moduleRef.close();
    expect(names((await completed).added)).toEqual(['b']);
  });
});

describe('@InjectTool', () => {
  function userOf(name, options) {
    @Injectable()
    class User {
      @InjectTool(name, options) tool;
    }
    return User;
  }

  it('gives a reference to a remote tool', async () => {
    const User = userOf('crm__find');
    const { moduleRef } = await boot({
      providers: [User],
      mcpServers: { crm: fakeMcpServer([tool('find')]) },
    });
    const { tool: ref } = moduleRef.get(User);
    expect(ref).toMatchObject({ name: 'crm__find', definition: { source: 'crm' } });
    expect(textOf(await ref.execute())).toBe('find');
  });

  it.each(['find', 'erp__find', 'crm__drop'])(
    'stops the boot for %s, which nothing could supply',
    async (name) => {
      const mcpServers = { crm: { ...fakeMcpServer([tool('find'), tool('drop')]), exclude: ['drop'] } };
      await expect(boot({ providers: [userOf(name)], mcpServers })).rejects.toThrow(
        `User.tool: @InjectTool('${name}') names no local tool`,
      );
    },
  );

  it("fills in an object that a factory made, and leaves a test's own value", async () => {
    const User = userOf('find');
    const providers = [
      { provide: 'made', useFactory: () => new User() },
      { provide: 'given', useValue: Object.assign(new User(), { tool: 'mock' }) },
    ];
    const { moduleRef } = await boot({ providers, tools: [tool('find')] });
    expect(textOf(await moduleRef.get('made').tool.execute())).toBe('find');
    expect(moduleRef.get('given').tool).toBe('mock');
  });

  it('waits for an optional tool', async () => {
    const User = userOf('late', { optional: true });
    const { moduleRef, registry } = await boot({ providers: [User] });
    const { tool: ref } = moduleRef.get(User);
    expect(ref.definition).toBeUndefined();
    registry.register(tool('late'));
    expect(textOf(await ref.execute())).toBe('late');
  });
});
