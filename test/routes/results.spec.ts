// What a route's response becomes.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import fastifyCompress from '@fastify/compress';
import {
  ConflictException,
  Controller,
  Get,
  Header,
  HttpCode,
  Next,
  Param,
  Post,
  Redirect,
  Req,
  Res,
  StreamableFile,
} from '@nestjs/common';
import compression from 'compression';
import { EnableTool, RouteTool, Tool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, post, requestOf, textOf } from '../support/clients.js';
import { deferred, failureOf, until } from '../support/waiting.js';

const PNG = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 1, 2]);
const FILES = {
  image: [PNG, { type: 'image/png' }],
  sound: [PNG, { type: 'audio/wav' }],
  pdf: [
    PNG,
    {
      type: 'application/pdf',
      disposition: `attachment; filename="a.pdf"; filename*=UTF-8''r%C3%A9sum%C3%A9.pdf`,
    },
  ],
  csv: [Buffer.from('a,b'), { type: 'text/csv', disposition: 'attachment; filename="all orders.csv"' }],
  plain: [Buffer.from('words'), {}],
};
const fileOf = (kind) => new StreamableFile(Readable.from([FILES[kind][0]]), { ...FILES[kind][1] });
const rawOf = (response) => response.raw ?? response;

@Controller('out')
class OutController {
  @Get('data') @RouteTool() data() {
    return { content: [], rows: 'x'.repeat(5000) };
  }
  @Get('page') @RouteTool() page() {
    return { content: [], isError: true };
  }
  @Get('big') @Header('content-type', 'application/json') @RouteTool() big(@Res() response) {
    response.send('{"id":9007199254740993}');
  }
  @Get('own') @RouteTool() own(@Res() response) {
    response.status(202).header('set-cookie', 'session=1').send({ queued: true });
  }
  @Get('raw') @RouteTool() raw(@Res() response) {
    rawOf(response).writeHead(200, { 'content-type': 'text/plain; charset=iso-8859-1' }).write('caf');
    rawOf(response).end('é', 'latin1');
  }
  @Get('stored') @RouteTool() stored(@Res() response) {
    rawOf(response)
      .writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' })
      .end(gzipSync('[1]'));
  }
  @Post('nothing') @HttpCode(204) @RouteTool() nothing() {}
  @Get('moved') @Redirect('/out/broken', 302) @RouteTool() moved() {}
  @Get('taken') @RouteTool() taken() {
    throw new ConflictException('That name is taken');
  }
  @Get('broken') @RouteTool() broken(@Res() response) {
    response.status(500).send('password=hunter2');
  }
  @Get('cut') @RouteTool() cut(@Res() response) {
    rawOf(response).write('half');
    rawOf(response).destroy();
  }
  @Get('typed') @RouteTool({ outputSchema: z.object({ name: z.string() }) }) typed() {
    return { name: 'Ann', password: 'x' };
  }
  @Get('file/:kind') @RouteTool() file(@Param('kind') kind: string) {
    return fileOf(kind);
  }
}

describe.each(PLATFORMS)('the result of a route on %s', (platform) => {
  const start = (options) => serve({ platform, controllers: [OutController], ...options });

  it('is its body, by its type', async () => {
    const { registry } = await start();
    expect((await registry.call('out_page')).structuredContent).toEqual({ content: [], isError: true });
    expect(textOf(await registry.call('out_big'))).toBe('{"id":9007199254740993}');
    expect(await registry.call('out_raw')).toEqual({ content: [{ type: 'text', text: 'café' }] });
    expect((await registry.call('out_stored')).structuredContent).toEqual([1]);
    expect(await registry.call('out_nothing')).toEqual({
      content: [{ type: 'text', text: '204 No Content: it succeeded.' }],
    });
    expect(await registry.call('out_typed')).toEqual({
      content: [{ type: 'text', text: '{"name":"Ann"}' }],
      structuredContent: { name: 'Ann' },
    });
  });

  it('is not compressed, and none of its headers reach the MCP response', async () => {
    const main = (app) => (platform !== 'fastify' ? app.use(compression()) : app.register(fastifyCompress));
    const { url } = await start({ main });
    const call = (name) =>
      post(url, requestOf('modern', 'tools/call', { name }), { headers: { 'accept-encoding': 'gzip' } });
    expect((await call('out_data')).message.result.structuredContent.rows).toHaveLength(5000);
    const { status, headers, message } = await call('out_own');
    expect([status, headers.get('set-cookie'), message.result.structuredContent]).toEqual([
      200,
      null,
      { queued: true },
    ]);
  });

  it("names a redirect and does not follow it, and a middleware's redirect is an error", async () => {
    const main = (app) =>
      void app.use('/out/data', (_request, response) =>
        response.writeHead(302, { location: '/login' }).end(),
      );
    const { registry } = await start({ main });
    expect(textOf(await registry.call('out_moved'))).toBe(
      '302 Found: the route redirects to /out/broken. The redirect was not followed.',
    );
    expect((await failureOf(registry.call('out_data'))).message).toMatch(/redirects to \/login/);
  });

  it('is an error that the model reads for a 4xx, and a masked one for a 5xx or half a response', async () => {
    const { registry, log } = await start();
    expect(await failureOf(registry.call('out_taken'))).toMatchObject({
      code: 'TOOL_FAILED',
      message: '409 Conflict: That name is taken',
    });
    for (const name of ['out_broken', 'out_cut'])
      expect((await failureOf(registry.call(name))).message).toMatch(
        /^Tool "\w+" failed\. Reference: [\w-]+$/,
      );
    expect(log.text()).toMatch(/500 Internal Server Error: "password=hunter2"/);
  });

  it('is an image, audio or a resource for a file', async () => {
    const client = await connect('v1', (await start()).url);
    const blockOf = async (kind) => (await client.call('out_file', { kind })).content[0];
    const data = PNG.toString('base64');
    expect(await blockOf('image')).toEqual({ type: 'image', mimeType: 'image/png', data });
    expect(await blockOf('sound')).toEqual({ type: 'audio', mimeType: 'audio/wav', data });
    expect((await blockOf('pdf')).resource).toEqual({
      uri: 'tool://out_file/r%C3%A9sum%C3%A9.pdf',
      mimeType: 'application/pdf',
      blob: data,
    });
    expect((await blockOf('csv')).resource).toEqual({
      uri: 'tool://out_file/all%20orders.csv',
      mimeType: 'text/csv',
      text: 'a,b',
    });
    expect(await blockOf('plain')).toEqual({ type: 'text', text: 'words' });
  });

  it('is whole when the route streams more than a socket takes at once', async () => {
    const lines = Array.from({ length: 3000 }, (_, index) => `${index} ${'x'.repeat(100)}\n`);
    @Controller('log')
    class LogController {
      @Get() @RouteTool() async read(@Res() response) {
        const raw = rawOf(response).setHeader('content-type', 'text/plain');
        await pipeline(Readable.from(lines), raw, { end: false });
        await sleep(5);
        await pipeline(lines, raw);
      }
    }
    const { registry } = await serve({ platform, controllers: [LogController] });
    expect(textOf(await registry.call('log_read'))).toBe(lines.join('').repeat(2));
  });

  it('is stopped at the size limit, and its source is closed', async () => {
    const source = new Readable({
      read() {
        this.push(Buffer.alloc(1000));
      },
    });
    @Controller('endless')
    class EndlessController {
      @Get() @RouteTool() read() {
        return new StreamableFile(source);
      }
    }
    const { registry } = await serve({
      platform,
      controllers: [EndlessController],
      limits: { maxResultBytes: 50_000 },
    });
    expect((await failureOf(registry.call('endless_read'))).code).toBe('RESULT_TOO_LARGE');
    await until(() => source.destroyed);
  });

  it.each(['an abort', 'a timeout'])(
    'is given up on %s, which the route sees as a closed request',
    async (how) => {
      const [started, closed] = [deferred(), deferred()];
      @Controller('slow')
      class SlowController {
        @Get()
        @RouteTool({ timeoutMs: how === 'a timeout' ? 200 : 20_000 })
        wait(@Req() request, @Res() response) {
          const events = [rawOf(request), rawOf(response), request.socket].map(
            (emitter) => new Promise((resolve) => emitter.on('close', resolve)),
          );
          Promise.all(events).then(() =>
            closed.resolve([rawOf(request).aborted, rawOf(response).writableEnded]),
          );
          started.resolve();
        }
      }
      const { registry } = await serve({ platform, controllers: [SlowController] });
      const controller = new AbortController();
      const failure = failureOf(registry.call('slow_wait', {}, { signal: controller.signal }));
      await started.promise;
      if (how === 'an abort') controller.abort();
      expect((await failure).code).toBe(how === 'an abort' ? 'ABORTED' : 'TIMEOUT');
      expect(await closed.promise).toEqual([true, false]);
    },
  );
});

it('follows a handler that passes the request on with next()', async () => {
  @Controller('chain')
  class ChainController {
    @Get() @RouteTool() first(@Next() next) {
      next();
    }
    @Get() second() {
      return 'second';
    }
  }
  expect(textOf(await (await serve({ controllers: [ChainController] })).registry.call('chain_first'))).toBe(
    'second',
  );
});

it("gives a @Tool's StreamableFile its type and name, unless it is text", async () => {
  @EnableTool()
  class FileTools {
    @Tool() file(kind: string) {
      return fileOf(kind);
    }
  }
  const { registry } = await serve({ providers: [FileTools] });
  const blockOf = async (kind) => (await registry.call('file', { kind })).content[0];
  expect(await blockOf('image')).toEqual({
    type: 'image',
    mimeType: 'image/png',
    data: PNG.toString('base64'),
  });
  expect((await blockOf('pdf')).resource).toMatchObject({
    uri: 'tool://file/r%C3%A9sum%C3%A9.pdf',
    mimeType: 'application/pdf',
  });
  expect(await blockOf('csv')).toEqual({ type: 'text', text: 'a,b' });
});
