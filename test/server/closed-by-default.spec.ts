import { EventEmitter } from 'node:events';
import { ConflictException, Controller, Get, Res, SetMetadata, UseGuards } from '@nestjs/common';
import { Field, Mutation, ObjectType, Query, Resolver } from '@nestjs/graphql';
import { Exclude, Expose } from 'class-transformer';
import { IsBoolean } from 'class-validator';
import { defineTool, EnableTool, Prompt, Resource, RouteTool, Tool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';
import { connect, post, requestOf, textOf } from '../support/clients.js';
import { Public, Roles } from '../support/existing-app.js';
import { startNode, typescript } from '../support/processes.js';
import { SkipThrottle } from '../support/throttler.js';

describe('an endpoint without tags', () => {
  @EnableTool({ tags: ['admin'] })
  class Admin {
    @Tool() wipe() {}
    @Prompt() plan() {
      return 'plan';
    }
  }
  const verifyAccessToken = async (token, { resource }) => ({
    token,
    clientId: 'c',
    scopes: [],
    expiresAt: Date.now() / 1000 + 60,
    resource,
  });
  const auth = {
    issuer: 'http://localhost',
    resource: 'http://localhost/mcp',
    verifier: { verifyAccessToken },
  };

  it.each([
    ['a guard', { decorators: [UseGuards({ canActivate: () => false })] }, false],
    ['roles for a global guard', { decorators: [Roles('admin')] }, false],
    ['a mark that is not known to be harmless', { decorators: [SetMetadata('adminOnly', true)] }, false],
    ['its own resource', { resource: 'http://localhost/admin' }, false],
    ['Public() and SkipThrottle()', { decorators: [Public(), SkipThrottle()] }, true],
    ['nothing of its own', {}, true],
  ])('beside one with %s (%#)', async (_what, own, isServed) => {
    const { url, origin, log } = await serve({
      providers: [Admin],
      tools: [defineTool({ name: 'find', execute() {} })],
      server: { auth },
      endpoints: [{}, { path: 'find', search: true }, { path: 'admin', tags: ['admin'], ...own }],
    });
    const headers = { authorization: 'Bearer t' };
    const works = async (at, method, params) => {
      const { result } = (await post(at, requestOf('modern', method, params), { headers })).message;
      return result !== undefined && !result.isError;
    };
    expect(await (await connect('modern', url, { headers })).names()).toEqual(
      isServed ? ['find', 'wipe'] : ['find'],
    );
    expect(await works(url, 'tools/call', { name: 'wipe' })).toBe(isServed);
    expect(await works(url, 'prompts/get', { name: 'plan' })).toBe(isServed);
    expect(
      await works(`${origin}/find`, 'tools/call', { name: 'call_tool', arguments: { name: 'wipe' } }),
    ).toBe(isServed);
    expect(log.text().includes('/mcp, without the tags of restricted endpoints: admin')).toBe(!isServed);
  });
});

describe('a field with @Exclude()', () => {
  class User {
    name = 'Ann';
    @Exclude() hash = 'HASH';
  }
  class Admin extends User {}
  @Exclude()
  class Card {
    @Expose() last4 = '4242';
    number = 'HASH';
  }
  class Entity extends User {
    toJSON() {
      return { ...this, owner: new User() };
    }
  }
  const page = () => ({ rows: [new Admin()], card: new Card(), entity: new Entity(), at: new Date(0) });
  const SHOWN = {
    rows: [{ name: 'Ann' }],
    card: { last4: '4242' },
    entity: { name: 'Ann', owner: { name: 'Ann' } },
    at: '1970-01-01T00:00:00.000Z',
  };

  it.each(PLATFORMS)('leaves in no result, without any serializer, on %s', async (platform) => {
    @EnableTool()
    @Controller('users')
    class Users {
      @Get() @RouteTool({ name: 'route' }) route() {
        return page();
      }
      @Get('own') @RouteTool({ name: 'sends' }) sends(@Res() response) {
        response.send(page());
      }
      @Get('taken') @RouteTool({ name: 'throws' }) throws() {
        throw new ConflictException({ existing: new User() });
      }
      @Tool() plain() {
        return page();
      }
      @Tool({ task: true }) job() {
        return page();
      }
      @Tool({ outputSchema: z.looseObject({}) }) loose() {
        return page();
      }
      @Tool({ outputSchema: { type: 'object' } }) json() {
        return page();
      }
      @Tool() finished() {
        return { content: [], structuredContent: page() };
      }
      @Resource({ uri: 'shop://users' }) all() {
        return page();
      }
    }
    const client = await connect('legacy', (await serve({ platform, controllers: [Users] })).url);
    for (const name of ['route', 'sends', 'plain', 'job', 'loose', 'json', 'finished']) {
      const result = await client.call(name);
      expect([name, result.structuredContent]).toEqual([name, SHOWN]);
      expect(JSON.stringify(result)).not.toContain('HASH');
    }
    expect(textOf(await client.call('throws'))).toBe('409 Conflict: {"existing":{"name":"Ann"}}');
    expect(JSON.parse((await client.readResource({ uri: 'shop://users' })).contents[0].text)).toEqual(SHOWN);
  });

  it('is left out within a circle, of an emitter and as a getter, while the other getters still work', async () => {
    class Member extends EventEmitter {
      #level = 3;
      @Exclude() hash = 'HASH';
      team;
      @Exclude() get pin() {
        return 'HASH';
      }
      get summary() {
        return `${this.#level} ${Boolean(this.hash)}`;
      }
    }
    const member = new Member();
    member.team = { members: [member], owner: new User() };
    const optional = z.string().optional();
    const outputSchema = z.object({
      hash: optional,
      pin: optional,
      summary: z.string(),
      team: z.object({ owner: z.looseObject({}) }),
    });
    const { structuredContent } = await defineTool({
      name: 't',
      outputSchema,
      execute: () => member,
    }).execute();
    expect(structuredContent).toEqual({ summary: '3 true', team: { owner: { name: 'Ann' } } });
  });

  it('stays in the object itself, and is there for the getters of an output DTO', async () => {
    class Account {
      @Exclude() hash = 'HASH';
      @Exclude() self = this;
      @Expose() @IsBoolean() get hasPassword(): boolean {
        return Boolean(this.hash);
      }
    }
    const account = new Account();
    const dataOf = async (outputSchema) =>
      (await defineTool({ name: 't', outputSchema, execute: () => account }).execute()).structuredContent;
    expect([await dataOf(), await dataOf(Account), account.hash]).toEqual([
      {},
      { hasPassword: true },
      'HASH',
    ]);
  });
});

describe('bootstrapStdio in an app with controllers', () => {
  const start = (options) => {
    const folder = folderWith({
      'main.ts': `
        import { Controller, Module } from '@nestjs/common';
        import { bootstrapStdio, McpToolsModule } from 'nestjs-mcp-tools';
        @Controller() class UsersController {}
        @Module({ imports: [McpToolsModule.forRoot({ basePackages: false })], controllers: [UsersController] }) class App {}
        await bootstrapStdio(App, ${options});`,
    });
    const app = startNode(typescript(`${folder}/main.ts`));
    app.child.stdin.end();
    return app;
  };

  it('needs configure, and says so', async () => {
    const [bare, configured] = [start('{}'), start('{ configure() {} }')];
    expect([await bare.exited, await configured.exited]).toEqual([1, 0]);
    expect(bare.stderr).toMatch(/controllers, such as UsersController.*configure: /);
  });
});

describe.each([Query, Mutation])('@Tool on a GraphQL resolver (%p)', (Operation) => {
  @ObjectType()
  class User {
    @Field() name: string = 'Ann';
    hash = 'HASH';
  }
  const resolverWith = (options) => {
    @EnableTool()
    @Resolver(() => User)
    class UsersResolver {
      @Tool(options) @Operation(() => User) me() {
        return new User();
      }
    }
    return { providers: [UsersResolver] };
  };

  it('needs an outputSchema', async () => {
    await expect(boot(resolverWith())).rejects.toThrow(
      /UsersResolver.me: it is a GraphQL resolver.*outputSchema/,
    );
    const { registry } = await boot(resolverWith({ outputSchema: z.object({ name: z.string() }) }));
    expect(textOf(await registry.call('me'))).toBe('{"name":"Ann"}');
  });
});
