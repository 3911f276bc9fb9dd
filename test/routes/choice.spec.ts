// The `routes` option: which routes it makes tools, and how it describes them.
import { Body, Controller, Delete, Get, Param, Post, Query, Sse } from '@nestjs/common';
import { ApiOperation } from '@nestjs/swagger';
import { IsString } from 'class-validator';
import { McpToolsModule, RouteTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

class LoginDto {
  @IsString() email: string;
  @IsString() password: string;
}

class BaseController {
  @Get('count') count() {
    return 2;
  }
}

@Controller('orders')
class OrdersController extends BaseController {
  @Get('search') @ApiOperation({ summary: 'Search orders' }) search(@Query('pageToken') _page: string) {
    return [];
  }
  @Get('mine') mine() {
    return 'mine';
  }
  @Get(':id') find(@Param('id') id: string) {
    return { id };
  }
  @Post(':id/cancel')
  @RouteTool({ description: 'Cancel', scopes: ['orders'], confirm: ({ id }) => id === 'big' && 'A big one?' })
  cancel(@Param('id') id: string) {
    return { cancelled: id };
  }
  @Delete(':id') delete(@Param('id') _id: string) {}
  helper() {}
}

@Controller('auth')
class AuthController {
  @Post('login') login(@Body() { email }: LoginDto) {
    return { email };
  }
  @Get('verify') verify(@Query('token') _token: string) {}
  @Sse('events') events() {}
  @Get('files/*path') files() {}
  @Get('me') me() {}
}

const controllers = [OrdersController, AuthController];
const start = (routes, options) => serve({ controllers, routes, ...options });
const namesOf = ({ registry }) =>
  registry
    .list()
    .map(({ name }) => name)
    .sort();

it('takes controllers, names and globs, beside @RouteTool, and exclude wins over all of them', async () => {
  expect(namesOf(await start({ include: [OrdersController], exclude: ['*_delete'] }))).toEqual(
    ['cancel', 'count', 'find', 'mine', 'search'].map((name) => `orders_${name}`),
  );
  expect(namesOf(await start({ include: ['orders_f*', 'auth_me'] }))).toEqual([
    'auth_me',
    'orders_cancel',
    'orders_find',
  ]);
  expect(namesOf(await start({ include: ['*'], exclude: [OrdersController] }))).toEqual(['auth_me']);
});

it('describes a route by Swagger, or else by its verb and path', async () => {
  const { registry } = await start({ include: [OrdersController] });
  expect(['search', 'find'].map((name) => registry.get(`orders_${name}`).description)).toEqual([
    'Search orders',
    'GET /orders/:id',
  ]);
});

it('skips with one line each a route that cannot be a tool, and one that takes a password or a token', async () => {
  const { log } = await start({ include: [AuthController] });
  expect(log.lines.filter((line) => line.startsWith('warn'))).toEqual([
    expect.stringMatching(/auth_login is skipped: it takes "password".*put "auth_login" in routes.include/),
    expect.stringMatching(/auth_verify is skipped: it takes "token"/),
    expect.stringMatching(/auth_events is skipped: an @Sse route/),
    expect.stringMatching(/auth_files is skipped: .*wildcard/),
  ]);
});

it('offers a route that takes a password by its exact name in include, and not by a rule', async () => {
  const tools = { auth_login: { description: 'Sign in' } };
  expect(namesOf(await start({ include: ['auth_login'], tools }))).toContain('auth_login');
  await expect(start({ include: ['auth_log*'], tools })).rejects.toThrow(
    /put "auth_login" in routes.include/,
  );
  const withoutIt = { auth_login: { inputSchema: z.object({ email: z.string() }) } };
  expect(namesOf(await start({ include: ['auth_log*'], tools: withoutIt }))).toContain('auth_login');
});

it.each([
  [{ include: ['order_find'] }, /routes.include has "order_find", which matches no route. .*orders_find/],
  [{ include: ['*'], exclude: ['*_remove'] }, /routes.exclude has "\*_remove", which matches no route/],
  [{ include: [BaseController] }, /routes.include has BaseController, which is no controller/],
  [
    { tools: { orders_find: { confirm: true } } },
    /routes.tools has "orders_find", which matches no route that routes.include/,
  ],
  [{ include: ['auth_events'] }, /AuthController.events: an @Sse route/],
  [{ include: ['*'], tools: { '*': { confrim: true } } }, /routes.tools.\*: unknown option "confrim"/],
  [{ include: ['*'], tools: { 'orders_*': { name: 'one' } } }, /a glob may match several routes/],
  [
    { include: ['*'], tools: { orders_find: { in: { id: 'query' } } } },
    /in.id: it is a parameter of the path/,
  ],
  [{ include: 'orders_*' }, /routes.include: /],
  [{ include: [undefined] }, /routes.include.0: expected a controller/],
])('stops the boot for %j', async (routes, message) => {
  expect((await failureOf(start(routes))).message).toMatch(message);
});

it('adds up restrictions, and for the rest takes the exact name, then the decorator, then a glob', async () => {
  const { registry } = await start({
    include: [OrdersController],
    tools: {
      'orders_*': {
        description: 'Any',
        scopes: ['all'],
        tags: ['shop'],
        annotations: { openWorldHint: false },
      },
      '*_cancel': { confirm: 'Sure?' },
      '*_mine': { expose: false },
      orders_mine: { expose: true },
      orders_find: { name: 'get_order', description: 'One order', scopes: ['read'] },
    },
  });
  expect(registry.get('get_order')).toMatchObject({
    description: 'One order',
    scopes: ['all', 'read'],
    tags: ['shop'],
    annotations: { readOnlyHint: true, openWorldHint: false },
  });
  expect(registry.get('orders_cancel')).toMatchObject({ description: 'Cancel', scopes: ['all', 'orders'] });
  expect(registry.get('orders_mine').expose).toBe(false);
  const asked = [];
  const auth = { token: 't', clientId: 'c', scopes: ['all', 'orders'] };
  const onElicit = ({ message }) => (asked.push(message), { action: 'accept' });
  for (const id of ['big', 'small']) await registry.call('orders_cancel', { id }, { auth, onElicit });
  expect(asked).toEqual(['A big one?', 'Sure?']);
});

it.each(PLATFORMS)(
  'works from a factory on %s, where no argument leads to a route that is left out',
  async (platform) => {
    @Controller('users')
    class UsersController {
      @Get('all') all() {
        return 'everybody';
      }
      @Get(':id') find(@Param('id') id: string, @Query('tags') tags: string[]) {
        return { id, tags };
      }
    }
    const useFactory = async () => ({ routes: { include: ['*'], exclude: ['users_all'] } });
    const root = McpToolsModule.forRootAsync({ basePackages: false, useFactory });
    const client = await connect(
      'modern',
      (await serve({ platform, root, controllers: [UsersController] })).url,
    );
    expect(await client.names()).toEqual(['users_find']);
    expect((await client.call('users_find', { id: 'a', tags: ['x'] })).structuredContent).toEqual({
      id: 'a',
      tags: ['x'],
    });
    expect(textOf(await client.call('users_find', { id: 'all' }))).toMatch(/leads to something other/);
  },
);
