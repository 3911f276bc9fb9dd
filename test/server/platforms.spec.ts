import { Controller, Get, Param, Query, Req } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { NodeAdapter } from '@nestjs/platform-node';
import { defineTool, RouteTool } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { post, requestOf } from '../support/clients.js';

const tools = [defineTool({ name: 'ping', description: 'Answers', execute: () => 'pong' })];
const ping = (more = {}) => requestOf('modern', 'tools/call', { name: 'ping', ...more });

@Controller('files')
class FilesController {
  @Get() @RouteTool() list(@Query('tags') tags: string[], @Req() { ip, query }) {
    return { tags, ip, owner: query.owner };
  }

  @Get(':name') @RouteTool() read(@Param('name') name: string) {
    return name;
  }
}

describe("Nest's own platform", () => {
  const start = (options) => serve({ platform: 'node', controllers: [FilesController], tools, ...options });

  it('holds a body to the limit when the path of the endpoint has escapes', async () => {
    const { origin } = await start({ limits: { maxRequestBytes: 2000 } });
    const statusOf = async (size) =>
      (await post(`${origin}/%6Dcp`, ping({ arguments: { text: 'x'.repeat(size) } }))).status;
    expect([await statusOf(10), await statusOf(3000)]).toEqual([200, 413]);
  });

  it("gives a route the adapter's kind of request, whose query a middleware may replace", async () => {
    const { registry } = await start({
      adapter: new NodeAdapter({ trustProxy: true }),
      main: (app) =>
        app.use((request, _response, next) => {
          request.query = { ...request.query, owner: 'ann' };
          next();
        }),
    });
    const request = { headers: { 'x-forwarded-for': '203.0.113.7' }, socket: { remoteAddress: '127.0.0.1' } };
    const { structuredContent } = await registry.call('files_list', { tags: ['a'] }, { request });
    expect(structuredContent).toEqual({ tags: ['a'], ip: '203.0.113.7', owner: 'ann' });
  });

  it('lets no argument reach a handler or a mount whose path needs escapes', async () => {
    const reached = [];
    const other = (request, response) => (reached.push(request.originalUrl), response.end());
    const main = (app) => app.use('/files/übrig', other).getHttpAdapter().get('/files/a é', other);
    const { registry } = await start({ main });
    for (const name of ['übrig', 'a é'])
      await expect(registry.call('files_read', { name })).rejects.toMatchObject({
        code: 'INVALID_ARGUMENTS',
      });
    expect(reached).toEqual([]);
  });

  it("says that a value is too long for the router, and not that it is another route's", async () => {
    const { registry } = await start();
    await expect(registry.call('files_read', { name: 'x'.repeat(101) })).rejects.toThrow(
      /name: is too long for the router. It has 101 characters/,
    );
  });

  it.each([
    ['NodeAdapter.requestClass', (adapter) => delete adapter.requestClass],
    ["a layer's matcher", (adapter) => delete adapter.getInstance().stack[0].isMount],
  ])('stops the boot if %s has changed', async (part, change) => {
    await expect(start({ main: (app) => change(app.getHttpAdapter()) })).rejects.toThrow(`relies on ${part}`);
  });
});

describe('an unknown adapter', () => {
  class LikeExpress extends ExpressAdapter {
    getType = () => 'other';
  }
  const start = (options) => serve({ platform: 'other', adapter: new LikeExpress(), tools, ...options });

  it('serves the endpoint, with a warning, if it behaves as Express does', async () => {
    const { url, log } = await start();
    expect((await post(url, ping())).text).toContain('pong');
    expect(log.text()).toMatch(/warn The HTTP adapter "other" is not supported.*platform-node/);
  });

  it("names the cause if its response is not Node's", async () => {
    const main = (app) =>
      app.use((_request, response, next) => {
        // A wrapper, as an adapter would hand one to a route.
        response.raw = { send() {} };
        next();
      });
    const { url, log } = await start({ main });
    expect((await post(url, ping())).status).toBe(500);
    expect(log.text()).toContain("The MCP endpoint needs Node's response");
  });

  it('stops the boot of an app with route tools', async () => {
    await expect(start({ controllers: [FilesController] })).rejects.toThrow(
      /adapter "other" is not supported\. @RouteTool.*platform-express/,
    );
  });
});
