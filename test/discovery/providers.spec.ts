import { Controller, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { EnableTool, Tool, ToolCallbackProvider, ToolCtx, ToolRegistry } from 'nestjs-mcp-tools';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';

@EnableTool()
class Greeter {
  constructor(private readonly word = 'hello') {}
  @Tool() greet() {
    return this.word;
  }
}

@EnableTool()
class Plain {
  @Tool() greet() {
    return 'hello';
  }
}

describe('discovery of providers', () => {
  it.each([
    ['a class', [Plain]],
    ['useClass', [{ provide: 'a', useClass: Plain }]],
    ['useValue', [{ provide: 'a', useValue: new Greeter() }]],
    ['useFactory', [{ provide: 'a', useFactory: async () => new Greeter() }]],
    ['useExisting', [Plain, { provide: 'a', useExisting: Plain }]],
  ])('finds %s once', async (_form, providers) => {
    const { registry, moduleRef } = await boot({ providers });
    expect(registry.list().map(({ name }) => name)).toEqual(['greet']);
    expect(moduleRef.get(ToolCallbackProvider).getToolCallbacks()).toHaveLength(1);
    expect(textOf(await registry.call('greet'))).toBe('hello');
  });

  it('finds inherited methods, and runs the override', async () => {
    abstract class Base {
      @Tool() ping() {
        return 'base';
      }
      @Tool() who() {
        return 'base';
      }
    }
    @EnableTool()
    class Child extends Base {
      who() {
        return 'child';
      }
    }
    const { registry } = await boot({ providers: [Child] });
    expect(registry.list().map(({ name }) => name)).toEqual(['ping', 'who']);
    expect(textOf(await registry.call('who'))).toBe('child');
  });

  it('lets a tool class inject the registry, and call another tool', async () => {
    @EnableTool()
    class Relay {
      constructor(private readonly registry: ToolRegistry) {}
      @Tool() relay(@ToolCtx() context) {
        return this.registry.call('greet', {}, context);
      }
    }
    const { registry } = await boot({ providers: [Relay, Plain] });
    expect(textOf(await registry.call('relay'))).toBe('hello');
  });

  it('has a complete registry in any onModuleInit, even after a read from a constructor', async () => {
    @Injectable()
    class Early {
      constructor(private readonly registry: ToolRegistry) {
        registry.list();
      }
      async onModuleInit() {
        this.greeting = textOf(await this.registry.call('greet'));
      }
    }
    @Module({ providers: [Early] })
    class Feature {}
    const slow = { provide: 'a', useFactory: () => new Promise((done) => setImmediate(done, new Greeter())) };
    const { moduleRef } = await boot({ modules: [Feature], providers: [slow] });
    expect(moduleRef.get(Early).greeting).toBe('hello');
  });

  it('finds the tools of a controller, which keeps its scope', async () => {
    @EnableTool()
    @Controller({ scope: Scope.REQUEST })
    class Counter {
      count = 0;
      @Tool() next() {
        return ++this.count;
      }
    }
    @Controller()
    @EnableTool()
    class Me {
      constructor(@Inject(REQUEST) private readonly request) {}
      @Tool() me() {
        return this.request.user;
      }
    }
    const { registry } = await boot({ controllers: [Counter, Me] });
    for (const user of ['ann', 'bo']) {
      expect(textOf(await registry.call('me', {}, { request: { user } }))).toBe(user);
      expect(textOf(await registry.call('next'))).toBe('1');
    }
  });

  it.each([
    [Controller({ host: 'admin.example' }), 'has a host'],
    [Injectable(), 'has reset its scope'],
  ])("stops the boot where another decorator's meaning would be lost (%#)", async (Other, message) => {
    @Other
    @EnableTool({ scope: Scope.REQUEST })
    class Tools {
      @Tool() find() {}
    }
    await expect(boot({ controllers: [Tools] })).rejects.toThrow(message);
  });

  it.each(['providers', 'controllers'])('warns of @Tool in %s that nothing registers', async (list) => {
    @Injectable()
    class Forgotten {
      @Tool() find() {}
    }
    const { log } = await boot({ [list]: [Forgotten] });
    expect(log.text()).toMatch(/warn Forgotten has @Tool methods.*Add @EnableTool/);
  });
});
