import { Inject, Injectable, NotFoundException, Scope } from '@nestjs/common';
import { APP_FILTER, APP_INTERCEPTOR, REQUEST } from '@nestjs/core';
import { inputRequired } from '@modelcontextprotocol/server';
import { defineTool, EnableTool, Resource, ToolError } from 'nestjs-mcp-tools';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { failureOf, never, until } from '../support/waiting.js';

const text = (value) => ({ content: [{ type: 'text', text: value }] });
const echo = defineTool({
  name: 'echo',
  inputSchema: z.object({ word: z.string() }),
  execute: ({ word }) => word,
});
const doing = (execute, options) => defineTool({ name: 't', execute, ...options });

describe('middleware', () => {
  it('may be a provider, an unlisted class, an object or a function, outermost first', async () => {
    const wrap = async (label, next) => text(`${label}(${textOf(await next())})`);
    @Injectable()
    class Listed {
      constructor(@Inject('label') private readonly label) {}
      use(_call, next) {
        return wrap(this.label, next);
      }
    }
    class Unlisted {
      use = (_call, next) => wrap('b', next);
    }
    const { registry } = await boot({
      tools: [echo],
      providers: [Listed, { provide: 'label', useValue: 'a' }],
      middleware: [
        Listed,
        Unlisted,
        { use: (_call, next) => wrap('c', next) },
        (_call, next) => wrap('d', next),
      ],
    });
    expect(textOf(await registry.call('echo', { word: 'x' }))).toBe('a(b(c(d(x))))');
  });

  it('may be request-scoped', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Signature {
      constructor(@Inject(REQUEST) private readonly request) {}
      use = async () => text(this.request.user);
    }
    const { registry } = await boot({ tools: [echo], providers: [Signature], middleware: [Signature] });
    const calls = ['ann', 'bo'].map((user) => registry.call('echo', {}, { request: { user } }));
    expect((await Promise.all(calls)).map(textOf)).toEqual(['ann', 'bo']);
  });

  it('stops the boot when it cannot be created, or is no middleware', async () => {
    @Injectable()
    class Needy {
      constructor(@Inject('missing') readonly missing) {}
      use() {}
    }
    class Idle {}
    await expect(boot({ middleware: [Needy] })).rejects.toThrow(/middleware.0: Needy cannot be created/);
    await expect(boot({ middleware: [Idle] })).rejects.toThrow(/middleware.0: Idle .*use\(call, next\)/);
    await expect(boot({ middleware: [{}] })).rejects.toThrow(/middleware.0: expected a function/);
  });

  it('passes other arguments on, which are validated, and may run the tool several times at once', async () => {
    const seen = [];
    const { registry } = await boot({
      tools: [echo],
      middleware: [
        async (call, next) => {
          const results = await Promise.all(call.arguments.words.map((word) => next({ word })));
          return text(results.map(textOf).join());
        },
        (call, next) => (seen.push(call.arguments), next()),
      ],
    });
    expect(textOf(await registry.call('echo', { words: ['a', 'b'] }))).toBe('a,b');
    expect(seen).toEqual([{ word: 'a' }, { word: 'b' }]);
    expect((await failureOf(registry.call('echo', { words: [1] }))).code).toBe('INVALID_ARGUMENTS');
  });

  it('gets every failure as a ToolError, after the filters, and can redact it', async () => {
    const filter = {
      catch: (error, host) => host.switchToHttp().getResponse().json(`filtered ${error.message}`),
    };
    const { registry } = await boot({
      tools: [doing(() => Promise.reject(new NotFoundException('card 4242')))],
      providers: [{ provide: APP_FILTER, useValue: filter }],
      middleware: [
        (_call, next) =>
          next()
            .catch(() => next())
            .catch((error) => {
              expect(error).toBeInstanceOf(ToolError);
              throw new ToolError(error.message.replace(/\d+/, '****'));
            }),
      ],
    });
    expect((await failureOf(registry.call('t'))).message).toBe('filtered card ****');
  });

  it('runs before the interceptors, and what it returns is held to the size limit', async () => {
    const order = [];
    const { registry } = await boot({
      tools: [echo],
      limits: { maxResultBytes: 100 },
      providers: [
        {
          provide: APP_INTERCEPTOR,
          useValue: { intercept: (_context, next) => (order.push('in'), next.handle()) },
        },
      ],
      middleware: [async (_call, next) => (order.push('mw'), text(textOf(await next()).repeat(200)))],
    });
    expect((await failureOf(registry.call('echo', { word: 'x' }))).code).toBe('RESULT_TOO_LARGE');
    expect(order).toEqual(['mw', 'in']);
  });

  it.each([
    ['throws', () => Promise.reject(new Error('secret')), 'secret'],
    ['forgets to return', async (_call, next) => void (await next()), 'middleware.0 gave no result'],
  ])('is masked and logged when it %s', async (_what, middleware, logged) => {
    const { registry, log } = await boot({ tools: [echo], middleware: [middleware] });
    expect((await failureOf(registry.call('echo', { word: 'x' }))).message).toMatch(/failed. Reference/);
    expect(log.text()).toContain(logged);
  });

  it('is released by a timeout, though the tool never returns', async () => {
    let released;
    const { registry } = await boot({
      tools: [doing(never, { timeoutMs: 10 })],
      middleware: [(_call, next) => next().finally(() => (released = true))],
    });
    expect((await failureOf(registry.call('t'))).code).toBe('TIMEOUT');
    expect(await until(() => released)).toBe(true);
  });

  it("sees neither resources, nor the SDK's own way to ask as a result", async () => {
    @EnableTool()
    class Docs {
      @Resource({ uri: 'docs://a' }) a() {
        return 'A';
      }
    }
    const question = inputRequired.elicit({
      message: 'Sure?',
      requestedSchema: { type: 'object', properties: {} },
    });
    const { moduleRef } = await boot({
      providers: [Docs],
      tools: [
        doing((_input, { mcp }) =>
          mcp.mcpReq.inputResponses ? 'yes' : inputRequired({ inputRequests: { question } }),
        ),
      ],
      middleware: [async (_call, next) => text(`[${textOf(await next())}]`)],
    });
    const client = await createMcpTestClient(moduleRef, {
      onElicit: () => ({ action: 'accept', content: {} }),
    });
    expect((await client.readResource({ uri: 'docs://a' })).contents[0].text).toBe('A');
    expect(textOf(await client.callTool({ name: 't' }))).toBe('[yes]');
  });
});
