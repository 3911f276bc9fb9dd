// Who gets into a route as a tool, and which route that is.
import {
  Body,
  Controller,
  Delete,
  Get,
  Header,
  Headers,
  HostParam,
  Ip,
  Module,
  Param,
  Post,
  Req,
  UseGuards,
  Version,
  VERSION_NEUTRAL,
  VersioningType,
} from '@nestjs/common';
import { APP_GUARD, RouterModule } from '@nestjs/core';
import { defineTool, getToolContext, RouteTool } from 'nestjs-mcp-tools';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, post, requestOf, textOf } from '../support/clients.js';
import { as, AUTH, Roles } from '../support/existing-app.js';
import { precompiledFixture } from '../support/precompiled-fixture.js';
import { startNode } from '../support/processes.js';
import { answerTo, callOnce } from '../support/questions.js';
import { failureOf, until } from '../support/waiting.js';

const ROUTE_APP = await precompiledFixture('route-app.ts');

describe.each(PLATFORMS)('a route tool on %s', (platform) => {
  describe('is refused as over REST', () => {
    const ownsIt = {
      canActivate: (context) => {
        const { params, headers } = context.switchToHttp().getRequest();
        return params.id === headers.user;
      },
    };
    @Controller('notes')
    class NotesController {
      @Get('secret') @RouteTool() secret() {
        return 'secret';
      }
      @Get(':id') @UseGuards(ownsIt) @RouteTool() read(@Param('id') id: string) {
        return `note of ${id}`;
      }
    }
    const staffOnly = (request, response, next) =>
      request.headers.user === 'staff' ? next() : response.writeHead(401).end('Staff only');
    async function answersOf({ url, origin }, user, name, path, args) {
      const headers = { user };
      const rest = await fetch(origin + path, { headers });
      return [
        rest.status,
        await rest.text(),
        textOf(await (await connect('modern', url, { headers })).call(name, args)),
      ];
    }

    it('by middleware', async () => {
      @Module({ controllers: [NotesController] })
      class NotesModule {
        configure(consumer) {
          consumer.apply(staffOnly).forRoutes('notes/secret');
        }
      }
      const app = await serve({ platform, modules: [NotesModule] });
      expect(await answersOf(app, 'ann', 'notes_secret', '/notes/secret')).toEqual([
        401,
        'Staff only',
        '401 Unauthorized: Staff only',
      ]);
      expect(await answersOf(app, 'staff', 'notes_secret', '/notes/secret')).toEqual([
        200,
        'secret',
        'secret',
      ]);
    });

    it("by the platform's own hook", async () => {
      const main = (app) =>
        platform !== 'fastify'
          ? app.use('/notes', staffOnly)
          : app
              .getHttpAdapter()
              .getInstance()
              .addHook('preHandler', async ({ url, headers }, reply) =>
                url.startsWith('/notes') && headers.user !== 'staff'
                  ? reply.code(401).send('Staff only')
                  : undefined,
              );
      const app = await serve({ platform, controllers: [NotesController], main: (made) => void main(made) });
      expect(await answersOf(app, 'ann', 'notes_secret', '/notes/secret')).toEqual([
        401,
        'Staff only',
        '401 Unauthorized: Staff only',
      ]);
    });

    it('by a guard that reads params, whatever skipGuards says', async () => {
      const app = await serve({ platform, controllers: [NotesController] });
      expect(await answersOf(app, 'ann', 'notes_read', '/notes/ann', { id: 'ann' })).toEqual([
        200,
        'note of ann',
        'note of ann',
      ]);
      expect((await answersOf(app, 'ann', 'notes_read', '/notes/bo', { id: 'bo' }))[2]).toBe(
        '403 Forbidden: Forbidden resource',
      );
      expect(
        (await failureOf(app.registry.call('notes_read', { id: 'bo' }, { skipGuards: true }))).code,
      ).toBe('FORBIDDEN');
    });
  });

  it("meets the app's passport and role guards, and visibilityGuards hide it", async () => {
    @Controller('users')
    class UsersController {
      @Delete(':id') @Roles('admin') @RouteTool() remove(@Param('id') id: string, @Req() request) {
        return `${request.user.id} removed ${id}`;
      }
    }
    const options = { platform, controllers: [UsersController], providers: AUTH };
    const [open, hiding] = [
      await serve(options),
      await serve({ ...options, server: { visibilityGuards: [AUTH[2].useClass] } }),
    ];
    const [admin, plain] = [await as('ann', 'admin'), await as('bo')];
    const remove = async ({ url }, user) =>
      textOf(await (await connect('legacy', url, user)).call('users_remove', { id: 7 }));
    expect([await remove(open, admin), await remove(hiding, admin)]).toEqual([
      'ann removed 7',
      'ann removed 7',
    ]);
    expect(await remove(open, plain)).toMatch(/^403/);
    expect(await (await connect('modern', hiding.url, plain)).names()).toEqual([]);
  });

  describe('reaches the marked route', () => {
    const named = (path, options = {}, version = undefined) => {
      @Controller({ path, ...options })
      class ThingsController {
        @Get(':id') @Version(version) @RouteTool() read(@Param() params, @HostParam() hosts) {
          return { marked: true, ...params, ...hosts };
        }
      }
      return ThingsController;
    };
    const rival = (options) => {
      @Controller({ path: 'things', ...options })
      class OtherController {
        @Get(':id') read() {
          return { marked: false };
        }
      }
      return OtherController;
    };
    const read = async ({ registry }, headers = {}, args = {}) =>
      (await registry.call('things_read', { id: 'a', ...args }, { request: { headers } })).structuredContent;

    it.each([
      ['URI', { type: VersioningType.URI }],
      ['header', { type: VersioningType.HEADER, header: 'X-Version' }],
      ['media type', { type: VersioningType.MEDIA_TYPE, key: 'v=' }],
    ])('under a global prefix, with %s versions', async (_kind, versioning) => {
      const main = (app) =>
        void app.setGlobalPrefix('api').enableVersioning({ ...versioning, defaultVersion: '1' });
      const app = await serve({
        platform,
        main,
        controllers: [rival({}), named('things', { version: '3' }, '2'), rival({ version: '3' })],
      });
      expect(await read(app, { 'x-version': '1', accept: 'application/json;v=1' })).toEqual({
        marked: true,
        id: 'a',
      });
    });

    it('that is neutral of versions, or is left out of the prefix', async () => {
      const main = (app) =>
        void app
          .setGlobalPrefix('api', { exclude: ['things/:id'] })
          .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      expect(
        await read(
          await serve({ platform, main, controllers: [named('things', { version: VERSION_NEUTRAL })] }),
        ),
      ).toEqual({ marked: true, id: 'a' });
    });

    it('under RouterModule, whose parameters are input too', async () => {
      @Module({ controllers: [named('things')] })
      class ThingsModule {}
      const app = await serve({
        platform,
        modules: [ThingsModule, RouterModule.register([{ path: 'orgs/:org', module: ThingsModule }])],
      });
      expect(app.registry.get('things_read').inputSchema.required).toEqual(['org', 'id']);
      expect(await read(app, {}, { org: 'acme' })).toEqual({ marked: true, org: 'acme', id: 'a' });
    });

    it("with the caller's own value for a parameter of the global prefix", async () => {
      const { origin } = await serve({
        platform,
        main: (app) => void app.setGlobalPrefix(':tenant'),
        controllers: [named('things')],
      });
      const client = await connect('modern', `${origin}/acme/mcp`);
      expect(textOf(await client.call('things_read', { id: 'a', tenant: 'other' }))).toMatch(
        /tenant: is not a field/,
      );
      expect((await client.call('things_read', { id: 'a' })).structuredContent).toEqual({
        marked: true,
        tenant: 'acme',
        id: 'a',
      });
    });

    it('of a controller with a host', async () => {
      const app = await serve({ platform, controllers: [named('things', { host: 'admin.example.com' })] });
      expect(await read(app, { host: 'www.example.com' })).toEqual({ marked: true, id: 'a' });
    });

    it("only if the caller's host fits one with a parameter", async () => {
      const app = await serve({ platform, controllers: [named('things', { host: ':tenant.example.com' })] });
      expect(await read(app, { host: 'acme.example.com' })).toEqual({
        marked: true,
        id: 'a',
        tenant: 'acme',
      });
      expect((await failureOf(read(app, { host: 'localhost' }, { tenant: 'acme' }))).message).toMatch(/^404/);
    });

    it('with and without an optional part of its path', async () => {
      @Controller('reports')
      class ReportsController {
        @Get(platform !== 'fastify' ? ':year{/:month}' : ':year/:month?') @RouteTool() read(@Param() params) {
          return { ...params };
        }
      }
      const { registry } = await serve({ platform, controllers: [ReportsController] });
      expect(registry.get('reports_read').inputSchema.required).toEqual(['year']);
      for (const args of [{ year: '2026' }, { year: '2026', month: '05' }])
        expect((await registry.call('reports_read', args)).structuredContent).toEqual(args);
    });
  });

  describe('lets no path argument reach another handler', () => {
    async function start() {
      const others = [];
      const other = (name) => (others.push(name), name);
      @Controller()
      class UsersController {
        @Get('admin') admin() {
          return other('admin');
        }
        @Get('users') all() {
          return other('all');
        }
        @Get('users/me') me() {
          return other('me');
        }
        @Get('users/a/b') deep() {
          return other('deep');
        }
        @Get('users/:id') @RouteTool() read(@Param('id') id: string) {
          return { id };
        }
        @Get('teams/:team/lead') lead() {
          return other('lead');
        }
        @Get('teams/:team/:member') @RouteTool() member(@Param() params) {
          return { ...params };
        }
        @Get('files/:name.:type') @RouteTool() file(@Param() params) {
          return { ...params };
        }
      }
      const main = (app) => {
        app.getHttpAdapter().get('/users/raw', (_request, response) => void response.send(other('raw')));
        app.use('/users/static', (_request, response) => response.end('a private file'));
      };
      const { registry } = await serve({ platform, controllers: [UsersController], main });
      const outcomeOf = (name, args) =>
        registry.call(name, args).then(
          ({ structuredContent }) => structuredContent,
          ({ code }) => code,
        );
      return { outcomeOf, others };
    }

    it('and gives this one the very text', async () => {
      const { outcomeOf, others } = await start();
      for (const id of [
        '../admin',
        'a/b',
        'a?x=1',
        'a#b',
        '%2e%2e',
        '%',
        'a b',
        'me/',
        'me;x',
        '*',
        'é😀',
        'a\r\nx-user: admin',
        '\\..\\admin',
      ])
        expect(await outcomeOf('users_read', { id })).toEqual({ id });
      expect(others).toEqual([]);
    });

    it('or refuses the call', async () => {
      const { outcomeOf, others } = await start();
      for (const id of ['..', '.', '', 'me', 'raw', null, undefined, {}, ['a'], '\ud800', 'x'.repeat(20_000)])
        expect([id, await outcomeOf('users_read', { id })]).toEqual([id, 'INVALID_ARGUMENTS']);
      expect(await outcomeOf('users_member', { team: 'a', member: 'lead' })).toBe('INVALID_ARGUMENTS');
      // Fastify keeps its middleware to itself, so there the answer can only be withheld.
      expect(await outcomeOf('users_read', { id: 'static' })).toBe(
        platform === 'fastify' ? 'TOOL_FAILED' : 'INVALID_ARGUMENTS',
      );
      // Express ignores case, and the others do not.
      expect(await outcomeOf('users_read', { id: 'ME' })).toEqual(
        platform === 'express' ? 'INVALID_ARGUMENTS' : { id: 'ME' },
      );
      expect(others).toEqual([]);
    });

    it('or move from one parameter to the next', async () => {
      const { outcomeOf } = await start();
      expect(await outcomeOf('users_file', { name: 'a', type: 'txt' })).toEqual({ name: 'a', type: 'txt' });
      const outcomes = [
        await outcomeOf('users_file', { name: 'a.b', type: 'c' }),
        await outcomeOf('users_file', { name: 'a', type: 'b.c' }),
      ];
      expect(outcomes).toContain('INVALID_ARGUMENTS');
    });
  });

  it("carries the caller's headers, address and auth, and no header of the MCP message or of an argument", async () => {
    const seen = [];
    const guard = {
      canActivate: (context) =>
        seen.push([
          getToolContext(context)?.definition.name,
          context.switchToHttp().getRequest().auth?.clientId,
        ]) > 0,
    };
    @Controller('echo')
    class EchoController {
      @Post() @UseGuards(guard) @Header('x-inner', 'yes') @RouteTool() echo(
        @Headers() headers,
        @Ip() ip,
        @Body() _body,
      ) {
        return { headers, ip };
      }
    }
    const { url, origin, registry } = await serve({ platform, controllers: [EchoController] });
    const client = await connect('legacy', url, { headers: { cookie: 'a=1', 'x-tenant': 'acme' } });
    const { headers, ip } = (
      await client.call('echo_echo', { headers: { 'x-user': 'admin' }, 'x-user': 'admin' })
    ).structuredContent;
    expect(headers).toMatchObject({ cookie: 'a=1', 'x-tenant': 'acme', host: new URL(url).host });
    expect(Object.keys(headers).filter((name) => /^mcp-|x-user|accept-encoding/.test(name))).toEqual([]);
    expect(ip).toBe('127.0.0.1');

    const auth = { token: 't', clientId: 'app', scopes: [] };
    expect((await registry.call('echo_echo', {}, { auth })).structuredContent.ip).toBeUndefined();
    await fetch(`${origin}/echo`, { method: 'POST' });
    expect(seen).toEqual([
      ['echo_echo', undefined],
      ['echo_echo', 'app'],
      [undefined, undefined],
    ]);
  });

  it("keeps the caller's address when its connection has closed during a confirmation", async () => {
    @Controller('where')
    class WhereController {
      @Post() @RouteTool({ confirm: true }) from(@Req() request) {
        return [request.ip, request.raw?.headersDistinct ?? request.headersDistinct];
      }
    }
    const { url, app } = await serve({ platform, controllers: [WhereController] });
    const question = await callOnce(url, 'where_from');
    app.getHttpServer().closeAllConnections();
    await until(() =>
      fetch(url, { method: 'PUT' }).then(
        ({ body }) => body.cancel().then(() => true),
        () => false,
      ),
    );
    const { result } = await callOnce(url, 'where_from', answerTo(question));
    expect(result.structuredContent).toMatchObject(['127.0.0.1', { host: [new URL(url).host] }]);
  });

  it("does not have its changes to a session undone by the endpoint's copy", async () => {
    const [url] = await startNode([ROUTE_APP, platform]).printed(/http:\S+/);
    const rest = (path, headers) => fetch(new URL(`/session/${path}`, url), { method: 'POST', headers });
    const headers = { cookie: (await rest('in')).headers.get('set-cookie').split(';')[0] };
    const stateNow = async () => (await rest('state', headers)).json();
    const call = (name) => post(url, requestOf('modern', 'tools/call', { name }), { headers });
    await call('session_add');
    expect(await stateNow()).toEqual({ user: 'ann', items: 1 });
    await call('session_out');
    expect(await stateNow()).toEqual({});
  });

  it("counts against the route's throttler, together with REST", async () => {
    const [url] = await startNode([ROUTE_APP, platform]).printed(/http:\S+/);
    const client = await connect('modern', url);
    expect((await fetch(new URL('/me/costly', url), { method: 'POST' })).status).toBe(201);
    expect(textOf(await client.call('me_costly'))).toBe('ran');
    expect(textOf(await client.call('me_costly'))).toMatch(/^429 Too Many Requests/);
  });

  it('gives each of 50 users at once their own store and request scope', async () => {
    const [url] = await startNode([ROUTE_APP, platform]).printed(/http:\S+/);
    const users = Array.from({ length: 50 }, (_, index) => `user${index}`);
    const clients = await Promise.all(users.map((user) => connect('modern', url, { headers: { user } })));
    const answers = await Promise.all(
      clients.map((client, index) => client.call('me_who', { wait: (index * 7) % 20 })),
    );
    expect(answers.map(({ structuredContent }) => structuredContent)).toEqual(
      users.map((user) => [user, user, '/me']),
    );
  });

  it('runs a global guard once for the route, and leaves tools that are no routes as they were', async () => {
    const seen = [];
    const guard = {
      canActivate(context) {
        seen.push(context.getHandler().name);
        return true;
      },
    };
    @Controller('ping')
    class PingController {
      @Get() @RouteTool() ping() {
        return 'pong';
      }
    }
    const tools = [defineTool({ name: 'plain', execute: () => 'ok' })];
    const { registry } = await serve({
      platform,
      tools,
      controllers: [PingController],
      providers: [{ provide: APP_GUARD, useValue: guard }],
    });
    await registry.call('ping_ping');
    await registry.call('plain');
    expect(seen).toEqual(['ping', 'plain']);
  });
});
