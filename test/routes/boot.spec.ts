// Which routes are tools, what stops the boot, and the ways to boot an app that has some.
import { Body, Controller, Get, Injectable, Param, Post, Sse } from '@nestjs/common';

import { IsNotEmpty } from 'class-validator';
import { EnableTool, InjectTool, RouteTool, Tool } from 'nestjs-mcp-tools';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';
import { AccountsController, configure } from '../fixtures/accounts-app.js';
import { adapterFor, boot, compile, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, textOf } from '../support/clients.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { failureOf } from '../support/waiting.js';

const STDIO_APP = await precompiledFixture('accounts-stdio.ts');

const namesOf = ({ registry }) => registry.list().map(({ name }) => name);
const warningsOf = ({ log }) => log.lines.filter((line) => line.startsWith('warn'));

/** A controller with one method, `run`, under these decorators. */
function controllerWith(decorators, onClass = [], parameter = undefined) {
  class JobsController {
    run() {}
  }
  parameter?.(JobsController.prototype, 'run', 0);
  Reflect.decorate(
    decorators,
    JobsController.prototype,
    'run',
    Object.getOwnPropertyDescriptor(JobsController.prototype, 'run'),
  );
  return Reflect.decorate([Controller('jobs'), ...onClass], JobsController);
}

describe('the names of route tools', () => {
  it.each([
    [{}, undefined, 'jobs_run'],
    [{ name: 'start_job' }, undefined, 'start_job'],
    [{}, { prefix: 'work' }, 'work_run'],
    [{ name: 'start' }, { prefix: 'work' }, 'work_start'],
    [{}, { prefix: '' }, 'run'],
  ])('with %j, and %j on the class: %s', async (own, shared, name) => {
    const type = controllerWith([Get(), RouteTool(own)], shared && [RouteTool(shared)]);
    expect(namesOf(await serve({ controllers: [type] }))).toEqual([name]);
  });

  it.each(['JobsController2', '_JobsController'])(
    'outlast a bundler that renames the class to %s',
    async (value) => {
      const type = Object.defineProperty(controllerWith([Get(), RouteTool()]), 'name', { value });
      expect(namesOf(await serve({ controllers: [type] }))).toEqual(['jobs_run']);
    },
  );

  it('are only those of marked routes, inherited ones too, unless they are overridden', async () => {
    class CrudController {
      @Get() @RouteTool({ tags: ['read'] }) list() {
        return this.constructor.name;
      }
      @Post() @RouteTool() create() {}
      @Get('unmarked') unmarked() {}
    }
    @Controller('cats')
    @RouteTool({ tags: ['pets'] })
    class CatsController extends CrudController {}
    @Controller('dogs')
    class DogsController extends CrudController {
      @Post() create() {}
    }
    const app = await serve({ controllers: [CatsController, DogsController] });
    expect(namesOf(app)).toEqual(['cats_create', 'cats_list', 'dogs_list']);
    expect(app.registry.get('cats_list').tags).toEqual(['pets', 'read']);
    expect(textOf(await app.registry.call('dogs_list'))).toBe('DogsController');
  });
});

it.each([
  ['@Sse', [[Sse(), RouteTool()]], /JobsController\.run: an @Sse route/],
  [
    'a wildcard',
    [[Get('files/*path'), RouteTool()]],
    /JobsController\.run: its path "\/jobs\/files\/\*path" has a wildcard/,
  ],
  ['no route', [[RouteTool()]], /JobsController\.run: it is no route/],
  ['a misspelt option', [[Get(), RouteTool({ descripton: 'x' })]], /JobsController\.run: .*descripton/],
  [
    'a schema without the path parameter',
    [[Get(':id'), RouteTool({ inputSchema: z.object({}) })]],
    /parameter "id", which its inputSchema does not/,
  ],
  ['only the class marked', [[Get()], [RouteTool()]], /JobsController has @RouteTool only on the class/],
  [
    "a route's option on the class",
    [[Get(), RouteTool()], [RouteTool({ scopes: ['admin'] })]],
    /@RouteTool on JobsController: .*scopes/,
  ],
])('stops the boot for %s', async (_what, args, message) => {
  expect((await failureOf(boot({ controllers: [controllerWith(...args)] }))).message).toMatch(message);
});

it('stops the boot for a marked class that is no controller of the app', async () => {
  expect((await failureOf(boot({ providers: [controllerWith([Get(), RouteTool()])] }))).message).toMatch(
    /no module lists it in its controllers/,
  );
});

it('warns once of the fields with no type', async () => {
  class NoteDto {
    @IsNotEmpty() text: string | null;
  }
  @Controller('notes')
  class NotesController {
    @Post() @RouteTool() add(@Body() _note: NoteDto) {}
    @Get(':id') @RouteTool({ description: 'Reads a note' }) read(@Param('id') _id) {}
  }
  @EnableTool()
  class NoteTools {
    @Tool({ description: 'Drafts a note' }) draft(_note: NoteDto) {}
  }
  // The compiler of these tests sees through `| null`, which that of TypeScript does not.
  Reflect.defineMetadata('design:type', Object, NoteDto.prototype, 'text');
  expect(warningsOf(await serve({ controllers: [NotesController], providers: [NoteTools] }))).toEqual([
    expect.stringContaining('no known type: draft (text), notes_add (text).'),
  ]);
});

it('still serves @Tool on a route, and warns that middleware does not run', async () => {
  @Controller('old')
  @EnableTool()
  class OldController {
    @Get() @Tool({ description: 'Old' }) old() {
      return 'old';
    }
  }
  const app = await serve({ controllers: [OldController] });
  expect(textOf(await app.registry.call('old'))).toBe('old');
  expect(warningsOf(app)).toEqual([expect.stringMatching(/OldController\.old.*middleware.*@RouteTool/)]);
});

it('puts scopes and confirm before the route', async () => {
  let runs = 0;
  @Controller('jobs')
  class JobsController {
    @Post(':id') @RouteTool({ scopes: ['jobs'], confirm: ({ id }) => `Run ${id}?` }) run() {
      return ++runs;
    }
  }
  const { registry } = await serve({ controllers: [JobsController] });
  const run = (scopes, action) =>
    registry.call(
      'jobs_run',
      { id: 7 },
      {
        auth: { token: 't', clientId: 'c', scopes },
        onElicit: ({ message }) => (expect(message).toBe('Run 7?'), { action, content: {} }),
      },
    );
  expect([
    (await failureOf(run([], 'accept'))).code,
    (await failureOf(run(['jobs'], 'decline'))).code,
    runs,
  ]).toEqual(['FORBIDDEN', 'FORBIDDEN', 0]);
  expect(textOf(await run(['jobs'], 'accept'))).toBe('1');
});

describe.each(PLATFORMS)('an app on %s', (platform) => {
  const account = { name: 'Ann' };

  it('can inject a route tool, and call it from onApplicationBootstrap on', async () => {
    const outcomes = [];
    @Injectable()
    class Early {
      @InjectTool('accounts_me') tool;

      attempt = async () =>
        outcomes.push(
          await this.tool.execute().then(
            ({ structuredContent }) => structuredContent,
            ({ code }) => code,
          ),
        );
      onModuleInit() {
        return this.attempt();
      }
      onApplicationBootstrap() {
        return this.attempt();
      }
    }
    const { origin } = await serve({
      platform,
      main: configure,
      controllers: [AccountsController],
      providers: [Early],
    });
    expect(outcomes).toEqual(['NOT_READY', account]);
    expect(await (await fetch(`${origin}/api/accounts/me`)).json()).toEqual(account);
  });

  it("shares main.ts's serializer with stdio, through configure", async () => {
    const client = await connect('modern', [STDIO_APP, platform]);
    for (const name of ['accounts_me', 'whoami'])
      expect((await client.call(name)).structuredContent).toEqual(account);
  });

  it('shares it with a test client, and opens no port', async () => {
    const { moduleRef } = await compile({ controllers: [AccountsController] });
    const app = moduleRef.createNestApplication(adapterFor(platform));
    afterTest(() => app.close());
    configure(app);
    const client = await createMcpTestClient(app);
    expect((await client.callTool({ name: 'accounts_me' })).structuredContent).toEqual(account);
    expect(app.getHttpServer().listening).toBe(false);
  });
});

it('boots without HTTP, and says why its route tools cannot be called', async () => {
  const app = await boot({ controllers: [AccountsController] });
  expect(warningsOf(app)).toEqual([expect.stringMatching(/no HTTP server.*configure/)]);
  expect(await failureOf(app.registry.call('accounts_me'))).toMatchObject({
    code: 'NOT_READY',
    message: expect.stringMatching(/no HTTP server.*configure/),
  });
});
