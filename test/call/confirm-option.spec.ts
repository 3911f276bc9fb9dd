import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { defineTool, EnableTool, getToolContext, Tool } from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const inputSchema = z.object({ id: z.number() });

function answering(action, steps = []) {
  return { steps, onElicit: ({ message }) => (steps.push(message), { action, content: {} }) };
}

describe('the confirm option', () => {
  it.each(CLIENTS)(
    'asks a %s client after the guards, on valid input, and before any interceptor',
    async (kind) => {
      const steps = [];
      @EnableTool()
      class Orders {
        @Tool({ inputSchema, confirm: ({ id }) => `Cancel order ${id}?` })
        cancel() {
          steps.push('tool');
          return 'cancelled';
        }
      }
      const note = (step, context) => getToolContext(context) && steps.push(step);
      const { url } = await serve({
        providers: [
          Orders,
          { provide: APP_GUARD, useValue: { canActivate: (context) => (note('guard', context), true) } },
          {
            provide: APP_INTERCEPTOR,
            useValue: { intercept: (context, next) => (note('begin', context), next.handle()) },
          },
        ],
      });
      const asked = ['guard', 'Cancel order 7?', 'guard'];
      const yes = await connect(kind, url, { onElicit: answering('accept', steps).onElicit });
      expect(textOf(await yes.call('cancel', { id: '7' }))).toBe('cancelled');
      expect(steps.splice(0)).toEqual([...asked, 'begin', 'tool']);
      expect(textOf(await yes.call('cancel', { id: 'x' }))).toContain('invalid arguments');
      expect(steps.splice(0)).toEqual(['guard']);

      const no = await connect(kind, url, { onElicit: answering('decline', steps).onElicit });
      expect(textOf(await no.call('cancel', { id: 7 }))).toContain('the user declined');
      expect(steps).toEqual(asked);
    },
  );

  it.each([
    [true, ['Allow the tool "t" to run with {"id":1}?']],
    ['Sure?', ['Sure?']],
    [async (_input, { request }) => `Sure, ${request.user}?`, ['Sure, ann?']],
    [() => undefined, ['Allow the tool "t" to run with {"id":1}?']],
    [() => false, []],
    [false, []],
  ])('as %p asks %j', async (confirm, questions) => {
    const { steps, onElicit } = answering('accept');
    const tool = defineTool({ name: 't', inputSchema, confirm, execute: () => 'ran' });
    expect(textOf(await tool.execute({ id: 1 }, { onElicit, request: { user: 'ann' } }))).toBe('ran');
    expect(steps).toEqual(questions);
  });

  it('is FORBIDDEN on a no, and is skipped neither by skipGuards nor for want of somebody to ask', async () => {
    const tool = defineTool({ name: 't', confirm: true, execute: () => 'ran' });
    for (const action of ['decline', 'cancel'])
      expect((await failureOf(tool.execute({}, answering(action)))).code).toBe('FORBIDDEN');
    await expect(tool.execute({}, { skipGuards: true })).rejects.toThrow(/nobody can be asked/);
    expect(() => defineTool({ name: 't', confirm: 1, execute() {} })).toThrow(/confirm: expected true/);
  });

  it('gives the tool the very input that the user saw', async () => {
    let serial = 0;
    const { steps, onElicit } = answering('accept');
    const tool = defineTool({
      name: 't',
      inputSchema: z.object({ id: z.number().transform(() => ++serial) }),
      confirm: ({ id }) => `Number ${id}?`,
      execute: ({ id }) => `Number ${id}?`,
    });
    expect([textOf(await tool.execute({ id: 0 }, { onElicit }))]).toEqual(steps);
  });

  it("applies to a remote's tools by name or glob, and warns of a name that matches none", async () => {
    const far = fakeMcpServer(
      ['read', 'delete_one', 'delete_all'].map((name) => ({ name, execute: () => name })),
    );
    const tools = {
      delete_all: { confirm: () => false },
      'delete_*': { confirm: 'Delete?' },
      far__read: { confirm: true },
    };
    const { registry, log } = await boot({
      mcpServers: { far: { ...far, tools, include: ['read', 'delete_one', 'delete_all'] } },
    });
    expect(textOf(await registry.call('far__read'))).toBe('read');
    for (const name of ['far__delete_one', 'far__delete_all'])
      expect((await failureOf(registry.call(name, {}, answering('decline')))).code).toBe('FORBIDDEN');
    expect(textOf(await registry.call('far__delete_one', {}, answering('accept')))).toBe('delete_one');
    expect(log.text()).toContain('"far__read", which matches none of its tools');
  });
});
