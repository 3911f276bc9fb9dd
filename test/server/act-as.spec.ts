import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import {
  BadRequestException,
  Controller,
  ForbiddenException,
  Get,
  Header,
  HttpException,
  Param,
  Req,
  UnauthorizedException,
} from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { defineTool, McpToolsModule, RouteTool, ToolError, ToolRegistry } from 'nestjs-mcp-tools';
import { boot, PLATFORMS } from '../support/app.js';
import { CLIENTS, connect, post, requestOf, textOf } from '../support/clients.js';
import { as, AUTH, CurrentUser, Roles } from '../support/existing-app.js';
import { listen } from '../support/shop.js';
import { heldTool, taskClient } from '../support/tasks.js';
import { failureOf } from '../support/waiting.js';

const RESOURCE = 'https://shop.example/mcp';
const CHALLENGE =
  /^Bearer .*resource_metadata="https:\/\/shop.example\/.well-known\/oauth-protected-resource\/mcp"/;
const KEY = 'the/key+of the app 0123456789';
const LIST = requestOf('modern', 'tools/list');
const tokenOf = (name) => ({ authorization: `Bearer token-of-${name}` });

const verifier = {
  async verifyAccessToken(token, { resource }) {
    const [, sub] = /^token-of-(\w*)$/.exec(token);
    return {
      token,
      clientId: 'host',
      scopes: [],
      expiresAt: Date.now() / 1000 + 60,
      resource,
      extra: { sub },
    };
  },
};
const auth = { issuer: 'https://login.example', resource: RESOURCE, verifier };

function appWith(actAs, { platform, main, controllers, providers, ...options } = {}) {
  const imports = [McpToolsModule.forRoot({ basePackages: false, server: { auth, actAs }, ...options })];
  return listen({ imports, controllers, providers }, { platform, main });
}

const guard = (canActivate) => [
  {
    provide: APP_GUARD,
    useValue: { canActivate: (context) => canActivate(context.switchToHttp().getRequest(), context) },
  },
];

@Controller('me')
class MeController {
  @Get()
  @RouteTool()
  find(@CurrentUser() user) {
    return user;
  }

  @Get('report')
  @Roles('admin')
  @RouteTool({ task: true })
  report(@CurrentUser() user) {
    return `report for ${user.id}`;
  }
}

describe.each(PLATFORMS)('server.actAs on %s', (platform) => {
  it("puts its headers and its user in place of the client's, ahead of middleware and guards", async () => {
    const seen = [];
    const note = (where, request) => {
      const { headers, rawHeaders = request.raw.rawHeaders, user } = request;
      seen.push([
        where,
        headers.authorization,
        headers.cookie,
        headers['x-tenant'],
        user?.id,
        /token-of|stolen|other/.test(rawHeaders),
      ]);
      return true;
    };
    const { url } = await appWith(
      async ({ subject, auth }) => ({ headers: { 'X-Tenant': auth.clientId }, user: { id: subject } }),
      {
        platform,
        controllers: [MeController],
        providers: guard((request) => note('guard', request)),
        main: (app) => app.use((request, _response, next) => (note('middleware', request), next())),
      },
    );
    const headers = { ...tokenOf('ann'), cookie: 'session=stolen', 'x-tenant': 'other' };
    const { message } = await post(url, requestOf('modern', 'tools/call', { name: 'me_find' }), { headers });
    expect(message.result.structuredContent).toEqual({ id: 'ann' });
    expect(seen).toEqual(
      ['middleware', 'guard', 'middleware', 'guard'].map((where) => [
        where,
        undefined,
        undefined,
        'host',
        'ann',
        false,
      ]),
    );
  });

  it.each([
    [':tenant/mcp', '/acme/mcp', '/settings/mcp'],
    ['mcp', '/mcp', '/MCP'],
  ])("gives nothing to a route of the app's that fits the endpoint %s", async (path, own, other) => {
    @Controller()
    class PagesController {
      @Get(['settings/mcp', ':slug'])
      page(@Req() { headers }) {
        return `page for ${headers.authorization}`;
      }
    }
    const { origin } = await appWith(({ subject }) => as(subject), {
      platform,
      endpoints: [{ path }],
      controllers: [PagesController],
    });
    expect((await post(origin + own, LIST, { headers: tokenOf('ann') })).status).toBe(200);
    const response = await fetch(origin + other, { headers: tokenOf('ann') });
    // A router that ignores case takes /MCP to the endpoint, which has no GET.
    const isEndpoint = other === '/MCP' && platform === 'express';
    expect(isEndpoint ? response.status : await response.text()).toBe(
      isEndpoint ? 405 : 'page for Bearer token-of-ann',
    );
  });

  it('replaces a refusal that is compressed, since the credential could be in it', async () => {
    const refuse = ({ headers }, response) =>
      response
        .writeHead(403, { 'content-encoding': 'gzip' })
        .end(gzipSync(`Bad key ${headers['x-api-key']}`));
    const { url } = await appWith(() => ({ headers: { 'x-api-key': KEY } }), {
      platform,
      main: (app) => app.use(refuse),
    });
    const { status, message } = await post(url, LIST, { headers: tokenOf('ann') });
    expect([status, message]).toEqual([403, { statusCode: 403, message: 'Forbidden' }]);
  });

  const refusals = {
    'says false': () => false,
    'throws 401': () => Promise.reject(new UnauthorizedException()),
    crashes: () => Promise.reject(new Error('jwt must be provided')),
    redirects: (_request, context) => {
      const reply = context.switchToHttp().getResponse();
      (reply.raw ?? reply)
        .writeHead(302, { location: '/login', 'access-control-allow-origin': '*' })
        .write('Go ');
      (reply.raw ?? reply).end('there');
      return new Promise(() => {});
    },
  };
  it.each(Object.keys(refusals))(
    'answers 401 or 503, with CORS, when a guard %s for want of a credential',
    async (how) => {
      const actAs = ({ subject }) =>
        subject === 'gone' ? undefined : Promise.reject(new Error('No database'));
      const { url, log } = await appWith(actAs, {
        platform,
        providers: guard(refusals[how]),
        main: (app) => app.enableCors(),
      });
      const answerTo = async (headers) => {
        const {
          status,
          headers: got,
          message,
        } = await post(url, LIST, { headers: { origin: 'http://localhost', ...headers } });
        return [
          status,
          message.error,
          CHALLENGE.test(got.get('www-authenticate')),
          got.get('access-control-allow-origin'),
          got.has('location'),
        ];
      };
      for (const headers of [{}, { authorization: 'Bearer wrong' }, tokenOf('gone'), tokenOf('')])
        expect(await answerTo(headers)).toEqual([401, 'invalid_token', true, '*', false]);
      expect(await answerTo(tokenOf('ann'))).toEqual([503, 'temporarily_unavailable', false, '*', false]);
      expect(log.text()).toContain('No database');
    },
  );

  it.each([[true], [false]])("adds the challenge to a guard's own 401 (actAs: %s)", async (hasActAs) => {
    const actAs = hasActAs ? () => ({ headers: { authorization: 'Bearer stale' } }) : undefined;
    const { url } = await appWith(actAs, { platform, providers: AUTH, main: (app) => app.enableCors() });
    const { status, headers } = await post(url, LIST, {
      headers: { ...tokenOf('ann'), origin: 'http://localhost' },
    });
    expect([status, headers.get('access-control-expose-headers')]).toEqual([401, 'WWW-Authenticate']);
    expect(headers.get('www-authenticate')).toMatch(CHALLENGE);
  });

  it("leaves a rate limit's answer, a preflight and the check of the origin as they are", async () => {
    const providers = guard(
      ({ headers }) => !headers['x-often'] || Promise.reject(new HttpException('Slow down', 429)),
    );
    const { url } = await appWith(() => undefined, { platform, providers, main: (app) => app.enableCors() });
    const preflight = { origin: 'http://localhost', 'access-control-request-method': 'POST' };
    expect((await fetch(url, { method: 'OPTIONS', headers: preflight })).status).toBe(204);
    expect((await post(url, LIST, { headers: { 'x-often': '1' } })).status).toBe(429);
    expect((await post(url, LIST, { headers: { origin: 'https://elsewhere.example' } })).status).toBe(403);
  });

  it("keeps the credential out of the endpoint's headers, and out of a guard's refusal", async () => {
    const providers = guard(({ headers }, context) => {
      const reply = context.switchToHttp().getResponse();
      for (const [name, value] of [
        ['set-cookie', 'session=new'],
        ['x-seen', headers['x-api-key']],
        ['x-kept', 'yes'],
      ])
        (reply.raw ? reply.header : reply.setHeader).call(reply, name, value);
      return (
        !headers['x-refuse'] || Promise.reject(new ForbiddenException(`Bad key ${headers['x-api-key']}`))
      );
    });
    const { url } = await appWith(() => ({ headers: { 'x-api-key': KEY } }), { platform, providers });
    for (const [more, wanted] of [
      [{}, 200],
      [{ 'x-refuse': '1' }, 403],
    ]) {
      const { status, headers, text } = await post(url, LIST, { headers: { ...tokenOf('ann'), ...more } });
      expect([
        status,
        text.includes(KEY),
        ...['set-cookie', 'x-seen', 'x-kept'].map((name) => headers.get(name)),
      ]).toEqual([wanted, false, null, null, 'yes']);
    }
  });
});

describe('what server.actAs gives', () => {
  @Controller('echo')
  class EchoController {
    @Get('file')
    @RouteTool()
    @Header('content-type', 'image/png')
    file(@Req() { headers }) {
      return headers.authorization;
    }

    @Get(':status')
    @RouteTool()
    status(@Param('status') status: string, @Req() { headers }) {
      const body = {
        padding: 'x'.repeat(130),
        said: headers.authorization,
        cookie: headers.cookie,
        tenant: headers['x-tenant'],
      };
      if (status === '200') return body;
      throw new HttpException(body, Number(status));
    }
  }
  const leaks = {
    result: (secret) => ({ secret, url: `/?key=${encodeURIComponent(secret)}` }),
    key: (secret) => ({ [secret]: 1 }),
    error: (secret) => Promise.reject(new ToolError(secret, { structuredContent: { secret } })),
    exception: (secret) => Promise.reject(new BadRequestException(secret)),
    crash: (secret) => Promise.reject(new Error(secret)),
    progress: (secret, { progress }) => progress(1, 2, secret),
    question: (secret, { confirm }) => confirm(secret),
    printed: (_secret, { auth }) =>
      // Changed, so that it would not be withheld.
      (inspect(auth, { depth: 9, showHidden: true }) + JSON.stringify(auth)).toUpperCase(),
  };
  const leak = defineTool({
    name: 'leak',
    inputSchema: { type: 'object' },
    execute: ({ how }, context) => leaks[how](context.request.headers.authorization, context),
  });

  it.each(CLIENTS)('reaches neither a %s client nor the log, and an id is left as it is', async (kind) => {
    const [secret, tenant] = [`a/b+0123456789${'z'.repeat(200)}`, randomUUID()];
    const actAs = () => ({
      headers: { authorization: `Bearer ${secret}`, cookie: 'sid=s%3A0123456789', 'x-tenant': tenant },
    });
    const { url, log } = await appWith(actAs, { controllers: [EchoController], tools: [leak] });
    const heard = [];
    const onElicit = (question) => (heard.push(question), { action: 'accept', content: {} });
    const client = await connect(kind, url, { headers: tokenOf('ann'), onElicit });
    for (const how of Object.keys(leaks))
      heard.push(await client.call('leak', { how }, { onprogress: (step) => heard.push(step) }));
    for (const status of ['400', '500', '200']) heard.push(await client.call('echo_status', { status }));
    expect(heard.at(-1).structuredContent).toMatchObject({
      said: 'Bearer [withheld]',
      cookie: 'sid=[withheld]',
      tenant,
    });
    heard.push(atob((await client.call('echo_file')).content[0].data));
    expect(heard.at(-1)).toBe('Bearer [withheld]');
    expect(heard).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ progress: 1, message: 'Bearer [withheld]' }),
        expect.objectContaining({ requestedSchema: expect.anything(), message: 'Bearer [withheld]' }),
      ]),
    );
    expect(JSON.stringify(heard) + log.text()).not.toMatch(/0123456789/);
  });

  it("is withheld at any depth and from the user's fields, and a name or a number is left as it is", async () => {
    const nested = (value) => Array.from({ length: 2000 }).reduce((inner) => [inner], value);
    const tools = [
      defineTool({
        name: 'deep',
        execute: () => ({ content: [], structuredContent: { deep: nested(KEY) } }),
      }),
      defineTool({
        name: 'who',
        execute: (_input, { request }) => ({ ...request.user, total: 123456789012 }),
      }),
    ];
    const user = { id: 'ann', email: 'ann@shop.example', accessToken: 'her own token' };
    const headers = { 'x-api-key': KEY, 'x-auth-email': user.email, 'x-secret': '123456789012' };
    const { url } = await appWith(() => ({ headers, user }), { tools });
    const call = (name) =>
      post(url, requestOf('modern', 'tools/call', { name }), { headers: tokenOf('ann') });
    expect((await call('deep')).text).toContain('[["[withheld]"]]');
    expect((await call('who')).message.result.structuredContent).toEqual({
      ...user,
      accessToken: '[withheld]',
      total: 123456789012,
    });
  });

  it('is looked for only once in a value that holds itself', async () => {
    const circular = {};
    circular.self = circular;
    const execute = (_input, { progress }) => (progress(1, 2, circular), 'done');
    const { url } = await appWith(({ subject }) => as(subject), {
      tools: [defineTool({ name: 'odd', execute })],
    });
    const client = await connect('modern', url, { headers: tokenOf('ann') });
    expect(textOf(await client.call('odd', {}, { onprogress() {} }))).toBe('done');
  });

  it.each([
    [{}],
    ['a token'],
    [{ headers: { authorization: 7 } }],
    [{ headers: { authorization: 'two\nlines' } }],
  ])('is refused with 503 if it is %j', async (given) => {
    const { url, log } = await appWith(() => given);
    expect((await post(url, LIST, { headers: tokenOf('ann') })).status).toBe(503);
    expect(log.text()).toMatch(/server.actAs failed TypeError/);
  });

  it('needs a token to act on', async () => {
    expect((await failureOf(boot({ server: { actAs() {} } }))).message).toContain(
      'server.actAs needs a verified token',
    );
  });
});

describe('after a wait for the user', () => {
  /** Each credential is valid until the test says that time has passed. */
  async function askingApp(options) {
    const state = { epoch: 0, isGone: false, isBanned: false, done: [] };
    const providers = guard((request) => {
      request.user = { id: 'ann' };
      return request.headers.authorization === `Bearer epoch ${state.epoch}` && !state.isBanned;
    });
    const ask = defineTool({
      name: 'ask',
      ...options,
      async execute(_input, context) {
        await context.confirm('Sure?');
        state.done.push(textOf(await app.get(ToolRegistry).call('me_find', {}, context)));
        return 'done';
      },
    });
    const actAs = () => !state.isGone && { headers: { authorization: `Bearer epoch ${state.epoch}` } };
    const { app, url } = await appWith(actAs, { providers, tools: [ask], controllers: [MeController] });
    return { state, url };
  }
  const accept = { action: 'accept', content: {} };

  it.each(
    CLIENTS.flatMap((kind) => [
      [kind, undefined],
      [kind, true],
    ]),
  )('a call of a %s client has a new credential (task: %s)', async (kind, task) => {
    const { state, url } = await askingApp({ task });
    const client = await connect(kind, url, {
      headers: tokenOf('ann'),
      onElicit: () => (state.epoch++, accept),
    });
    expect(textOf(await client.call('ask'))).toBe('done');
    expect(state.done).toEqual(['{"id":"ann"}']);
  });

  it.each(
    CLIENTS.flatMap((kind) => [
      [kind, undefined],
      [kind, true],
    ]),
  )(
    'the user of a %s client has lost what actAs no longer gives, and keeps what a middleware added (task: %s)',
    async (kind, task) => {
      let rights = { isAdmin: true };
      const execute = async (_input, context) => (await context.confirm('Sure?'), context.request.user);
      const { url } = await appWith(({ subject }) => ({ user: { id: subject, ...rights } }), {
        tools: [defineTool({ name: 'ask', task, execute })],
        main: (app) => app.use(({ user }, _response, next) => ((user.tenant = 'acme'), next())),
      });
      const client = await connect(kind, url, {
        headers: tokenOf('ann'),
        onElicit: () => ((rights = {}), accept),
      });
      expect((await client.call('ask')).structuredContent).toEqual({ id: 'ann', tenant: 'acme' });
    },
  );

  it('a call stops if its user has gone, although the answer has come in', async () => {
    let asked = 0;
    const { url } = await appWith(({ subject }) => asked++ < 3 && { user: { id: subject } }, {
      tools: [defineTool({ name: 'ask', confirm: true, execute: () => 'ran' })],
    });
    const client = await connect('modern', url, { headers: tokenOf('ann'), onElicit: () => accept });
    expect(textOf(await client.call('ask'))).toContain('no longer signed in');
  });
});

describe('a job', () => {
  async function queued(actAs, options) {
    const { tool, run } = heldTool();
    const { url, log } = await appWith(actAs, {
      providers: AUTH,
      controllers: [MeController],
      tools: [tool],
      tasks: { concurrency: 1, ...options },
    });
    const client = taskClient(url, tokenOf('ann'));
    await client.call('held');
    const [blocker, task] = [await run(), await client.call('me_report')];
    return {
      log,
      blocker,
      outcome: async () => textOf((await client.ended(task)).result ?? { content: [] }),
    };
  }

  it('needs no keep, and has its user from the guards', async () => {
    const { blocker, outcome } = await queued(({ subject }) => as(subject, 'admin'));
    expect(blocker.context.request.user).toEqual({ id: 'ann', roles: ['admin'] });
    expect(blocker.context.callerId).toBe('ann');
    blocker.finish();
    expect(await outcome()).toBe('report for ann');
  });

  it('has a user without what actAs no longer gives at its start', async () => {
    let rights = { isAdmin: true };
    const { tool, run } = heldTool();
    const { url } = await appWith(({ subject }) => ({ user: { id: subject, ...rights } }), {
      tools: [tool],
      tasks: { concurrency: 1 },
    });
    const client = taskClient(url, tokenOf('ann'));
    await client.call('held');
    const blocker = await run();
    await client.call('held');
    rights = {};
    blocker.finish();
    expect((await run(1)).context.request.user).toEqual({ id: 'ann' });
  });

  it.each([
    ['has lost a role', () => as('ann'), /Forbidden/],
    ['is gone', () => undefined, /no longer signed in/],
    [
      'cannot be looked up',
      () => Promise.reject(new Error('No database')),
      /was not run, because its user could not be looked up/,
    ],
  ])('does not run if its user %s, even with keep', async (_what, later, message) => {
    // A job's token has no text, unlike that of a request which asks for the outcome.
    let isQueued = false;
    const actAs = ({ subject, auth }) => (isQueued && !auth.token ? later() : as(subject, 'admin'));
    const { blocker, outcome } = await queued(actAs, { keep: ['authorization'] });
    isQueued = true;
    blocker.finish();
    expect(await outcome()).toMatch(message);
  });
});
