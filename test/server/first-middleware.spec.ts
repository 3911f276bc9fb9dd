import { Controller, Get, Module, Req, UnauthorizedException } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { McpToolsModule, RouteTool } from 'nestjs-mcp-tools';
import { McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { startListening } from '../support/app.js';
import { post, requestOf } from '../support/clients.js';
import { freePort } from '../support/free-port.js';
import { bearer, newClient } from '../support/oauth-by-hand.js';

// On Fastify, what we put ahead of the app runs as a hook until the app has middleware, and from then on as middleware.

const KEY = 'the key that only the app knows';
const hasKey = ({ headers }) => headers['x-key'] === KEY;

@Controller()
class ShopController {
  @Get('orders')
  @RouteTool({ name: 'orders', description: 'Lists the orders' })
  orders(@Req() request) {
    return { ip: request.ip, passedMiddleware: 'originalUrl' in request.raw };
  }
}

const GUARD = {
  provide: APP_GUARD,
  useValue: {
    canActivate(context) {
      if (hasKey(context.switchToHttp().getRequest())) return true;
      throw new UnauthorizedException();
    },
  },
};

function requireKey(request, response, next) {
  if (hasKey(request)) next();
  else response.writeHead(401, { 'content-type': 'application/json' }).end('{}');
}

const LOGINS = {
  'a guard': { providers: [GUARD] },
  'middleware of main.ts': { main: (app) => app.use(requireKey) },
  "a module's middleware": { configure: (consumer) => consumer.apply(requireKey).forRoutes('*path') },
};

async function start({ providers, main, configure }) {
  const port = await freePort();
  const tokens = [];
  const actAs = ({ auth }) => (tokens.push(auth.token), { headers: { 'x-key': KEY } });
  @Module({
    imports: [
      McpToolsModule.forRoot({ basePackages: false, server: { actAs } }),
      McpSignInModule.forRoot({ url: `http://127.0.0.1:${port}`, checkPassword: (name) => name }),
    ],
    controllers: [ShopController],
    providers,
  })
  class AppModule {
    configure = (consumer) => configure?.(consumer);
  }
  const app = await NestFactory.create(AppModule, new FastifyAdapter(), { logger: false });
  return { tokens, ...(await startListening(app, port, main)) };
}

it.each(Object.keys(LOGINS))(
  'signs in, reads a token once and answers a browser ahead of %s',
  async (kind) => {
    const { origin, url, tokens } = await start(LOGINS[kind]);
    const call = (headers) => post(url, requestOf('modern', 'tools/call', { name: 'orders' }), { headers });
    const granted = await (await newClient(origin)).signIn();

    expect((await call(bearer(granted))).message.result.structuredContent).toMatchObject({ ip: '127.0.0.1' });
    expect(tokens).toEqual([granted.access_token]);
    for (const headers of [{}, { authorization: 'Bearer wrong' }, { 'x-key': KEY }]) {
      const refused = await call(headers);
      expect(refused.status).toBe(401);
      expect(refused.headers.get('www-authenticate')).toContain('resource_metadata=');
    }
    const visit = await fetch(url, { headers: { accept: 'text/html' } });
    expect([visit.status, await visit.text()]).toEqual([401, expect.stringContaining('ask you to sign in')]);
    expect((await fetch(`${origin}/orders`, { headers: bearer(granted) })).status).toBe(401);
  },
);

it("keeps an app that has no middleware off Fastify's slower way for it", async () => {
  const passed = async (login) => {
    const response = await fetch(`${(await start(login)).origin}/orders`, { headers: { 'x-key': KEY } });
    return (await response.json()).passedMiddleware;
  };
  expect([await passed(LOGINS['a guard']), await passed(LOGINS['middleware of main.ts'])]).toEqual([
    false,
    true,
  ]);
});
