import { Query, UseGuards } from '@nestjs/common';
import { EnableTool, MethodToolCallbackProvider, Tool, ToolCtx, ToolParam } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';

@EnableTool({ prefix: 'shop', tags: ['sales'] })
class ShopTools {
  private readonly currency = 'EUR';

  @Tool({ name: 'price', title: 'Price', inputSchema: z.object({ id: z.string() }), tags: ['read'] })
  priceOf({ id }, context) {
    return `${id} in ${this.currency} by ${context.definition.name}`;
  }

  @Tool()
  static weatherIn(area: string, days: number = 1, metric: boolean = true) {
    return `${area} ${days} ${metric}`;
  }

  @Tool()
  note(@ToolCtx() context, @ToolParam('text', z.string().max(3)) body, @ToolParam('due') due: Date) {
    return `${body} ${due.getUTCFullYear()} ${context.signal.aborted}`;
  }
}

describe('a decorated method', () => {
  it('gets its input and the context, under the prefix and tags of its class', async () => {
    const { registry } = await boot({ providers: [ShopTools] });
    expect(registry.get('shop_price')).toMatchObject({
      title: 'Price',
      tags: ['sales', 'read'],
      source: 'local',
      expose: true,
    });
    expect(textOf(await registry.call('shop_price', { id: '7' }))).toBe('7 in EUR by shop_price');
  });

  it('has a schema made of its primitive parameters, static or not', async () => {
    const { registry } = await boot({ providers: [ShopTools] });
    expect(registry.get('shop_weatherIn').inputSchema).toEqual({
      type: 'object',
      properties: { area: { type: 'string' }, days: { type: 'number' }, metric: { type: 'boolean' } },
      required: ['area'],
    });
    expect(textOf(await registry.call('shop_weatherIn', { area: 'Oslo', metric: false }))).toBe(
      'Oslo 1 false',
    );
  });

  it('takes @ToolParam and @ToolCtx in any order', async () => {
    const { registry } = await boot({ providers: [ShopTools] });
    expect(textOf(await registry.call('shop_note', { text: 'hi', due: '2030-01-01' }))).toBe('hi 2030 false');
    await expect(registry.call('shop_note', { text: 'long' })).rejects.toThrow(/text: .*; due: is required/);
  });

  it('works without an app, guards included', async () => {
    class Locked {
      @Tool() @UseGuards({ canActivate: () => false }) open() {}
    }
    const tools = MethodToolCallbackProvider.builder()
      .toolObjects(new ShopTools(), new Locked())
      .build()
      .getToolCallbacks();
    expect(tools.map(({ name }) => name).sort()).toEqual([
      'open',
      'shop_note',
      'shop_price',
      'shop_weatherIn',
    ]);
    expect(textOf(await tools.find(({ name }) => name === 'shop_price').execute({ id: '1' }))).toContain(
      '1 in EUR',
    );
    await expect(tools.at(-1).execute()).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });
});

describe('a wrong declaration', () => {
  @EnableTool()
  class NoSchema {
    @Tool() cancel(_order: object) {}
  }
  @EnableTool()
  class Misspelt {
    @Tool({ descripton: 'x' }) find() {}
  }
  @EnableTool()
  class BadName {
    @Tool({ name: 'two words' }) find() {}
  }
  @EnableTool()
  class RouteOnly {
    @Tool() find(@Query('q') _q: string) {}
  }
  @EnableTool()
  class NoGuard {
    @Tool() @UseGuards(class Idle {}) find() {}
  }
  @EnableTool()
  class Empty {}
  @EnableTool()
  class One {
    @Tool() find() {}
  }
  @EnableTool()
  class Two {
    @Tool({ name: 'find' }) search() {}
  }

  it.each([
    [[NoSchema], /NoSchema.cancel: parameter 1 has no schema.*@ToolParam\('_order', schema\)/],
    [[Misspelt], /Misspelt.find: unknown option "descripton".*description/],
    [[BadName], /BadName.find: name: use 1 to 128/],
    [[RouteOnly], /RouteOnly.find: parameter 1 has a decorator that only a route can fill/],
    [[NoGuard], /NoGuard.find: an enhancer cannot be applied. Idle/],
    [[Empty], /Empty declares no tool. Put @Tool/],
    [[One, Two], /Two tools are named "find": One.find and Two.search/],
  ])('stops the boot, and names the place and the fix (%p)', async (providers, message) => {
    await expect(boot({ providers })).rejects.toThrow(message);
  });
});
