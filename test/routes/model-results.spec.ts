// What a client or a model learns of a route's response, and what it does not.
import {
  Body,
  Controller,
  Get,
  Header,
  HttpCode,
  HttpException,
  Post,
  Put,
  Redirect,
  StreamableFile,
} from '@nestjs/common';
import { defineTool, ToolError } from 'nestjs-mcp-tools';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
const JWT = `${part({ alg: 'HS256' })}.${part({ sub: 1 })}.c2lnbmF0dXJl`;
const KEPT = {
  passwordChangedAt: '2026',
  secretary: 'Bo',
  nextPageToken: 'a'.repeat(30),
  currency: { token: 'ETH' },
};
const USER = {
  name: 'Ann',
  token: JWT,
  keys: [{ api_key: 'k-1' }],
  passwordHash: '$2b$10$x',
  link: `/in?t=${JWT}&a=1`,
  ...KEPT,
};
const SHOWN = {
  ...USER,
  token: '[withheld]',
  keys: [{ api_key: '[withheld]' }],
  passwordHash: '[withheld]',
  link: '/in?t=[withheld]&a=1',
};
const exploded = new Error('db exploded');

@Controller('api')
class ApiController {
  @Get('page')
  @Header('X-Total-Count', '3000')
  @Header('Link', '</api/page?page=2>; rel="next"')
  @Header('ETag', '"v7"')
  @Header('Set-Cookie', 'sid=abc')
  page() {
    return [1, 2];
  }
  @Post('new') @Header('Location', '/api/7') create() {
    return { id: 7 };
  }
  @Post('later') @HttpCode(202) later() {}
  @Get('user') user() {
    return USER;
  }
  @Put('user') save(@Body() body) {
    return body;
  }
  @Get('text') text() {
    return `<user><password>hunter2</password><note>${JWT}</note></user>`;
  }
  @Get('odd') odd() {
    return {
      xml: '<w:Password Type="text"><![CDATA[p]]></w:Password>',
      settings: '{"apiKey": "sk_1","a":"b"}',
      next: '/cb?to=/a&access_token=t1&$skiptoken=s' + '1'.repeat(30),
      githubToken: 'ghp_' + '1'.repeat(30),
      sessions: { [JWT]: 1 },
    };
  }
  @Get('export') export() {
    return new StreamableFile(Buffer.from(JSON.stringify(USER)), {
      type: 'application/json',
      disposition: 'attachment',
    });
  }
  @Get('away') @Redirect(`/in?next=%3Ft%3D${JWT}`) away() {}
  @Get('refuse') refuse() {
    throw new HttpException({ password: ['is too short', 'tooCommon'], refreshToken: 'r-1' }, 409);
  }
  @Get('crash') async crash() {
    throw exploded;
  }
  @Get('shipped') shipped() {
    throw new ToolError('That order has shipped. Offer a return instead.');
  }
  @Get('event') event() {
    return { at: new Date(0) };
  }
}

describe.each(PLATFORMS)('the result of a route on %s', (platform) => {
  async function start(tools = {}, options = {}) {
    const app = await serve({
      platform,
      controllers: [ApiController],
      routes: { include: ['*'], tools },
      ...options,
    });
    return { ...app, client: await connect('modern', app.url) };
  }

  it('says in a block of its own what the status and the headers say', async () => {
    const { client } = await start();
    const texts = async (name) =>
      (await client.call(name)).content.map(({ text }) => text.split('\n').sort());
    expect(await texts('api_page')).toEqual([
      ['[1,2]'],
      ['ETag: "v7"', 'Link: </api/page?page=2>; rel="next"', 'There are more pages.', 'X-Total-Count: 3000'],
    ]);
    expect(await texts('api_create')).toEqual([
      ['{"id":7}'],
      ['201 Created: it succeeded.', 'Location: /api/7'],
    ]);
    expect(await texts('api_later')).toEqual([
      [expect.stringMatching(/^202 Accepted: .*may not be done yet/)],
    ]);
  });

  it("withholds secrets from a client, with one log line, and not from the app's own code", async () => {
    const { client, registry, log } = await start();
    for (let calls = 0; calls < 2; calls++) {
      const result = await client.call('api_user');
      expect([result.structuredContent, JSON.parse(textOf(result))]).toEqual([SHOWN, SHOWN]);
    }
    expect(log.lines.filter((line) => line.includes('[withheld]'))).toEqual([
      expect.stringMatching(/"api_user".*"token", "api_key", "passwordHash", "link"/),
    ]);
    expect((await registry.call('api_user')).structuredContent).toEqual(USER);
  });

  it('withholds them in a text, a file, a redirect and an error', async () => {
    const { client } = await start();
    expect(textOf(await client.call('api_text'))).toBe(
      '<user><password>[withheld]</password><note>[withheld]</note></user>',
    );
    expect((await client.call('api_odd')).structuredContent).toEqual({
      xml: '<w:Password Type="text">[withheld]</w:Password>',
      settings: '{"apiKey": "[withheld]","a":"b"}',
      next: '/cb?to=/a&access_token=[withheld]&$skiptoken=s' + '1'.repeat(30),
      githubToken: '[withheld]',
      sessions: { '[withheld] 1': 1 },
    });
    expect(JSON.parse((await client.call('api_export')).content[0].resource.text)).toEqual(SHOWN);
    expect(textOf(await client.call('api_away'))).toContain('%3D[withheld].');
    expect(textOf(await client.call('api_refuse'))).toBe(
      '409 Conflict: {"password":["is too short","tooCommon"],"refreshToken":"[withheld]"}',
    );
  });

  it.each([{}, { task: true }])('withholds them on every way to a model, with %j', async (rule) => {
    const { registry, url } = await start({ api_user: rule }, { tasks: { keep: [] } });
    const tool = registry.get('api_user');
    registry.register({ ...tool, name: 'copy' });
    const client = await connect('v1', url);
    const tools = toAiSdkTools(await registry.for({}));
    const results = [
      await client.call('api_user'),
      await client.call('copy'),
      await tools.api_user.execute({}),
      await tools.copy.execute({}),
      await toFastMCPTool('user', tool).execute({}),
    ];
    expect(results.map(({ structuredContent }) => structuredContent)).toEqual(results.map(() => SHOWN));
    expect((await registry.call('api_user')).structuredContent).toEqual(USER);
  });

  it('lets through the fields that an outputSchema lists', async () => {
    const { client } = await start({ api_user: { outputSchema: z.looseObject({ token: z.string() }) } });
    expect((await client.call('api_user')).structuredContent).toEqual({ ...SHOWN, token: JWT });
  });

  it('refuses to write the marker back', async () => {
    const { client } = await start();
    const { structuredContent: body } = await client.call('api_user');
    expect(textOf(await client.call('api_save', { body }))).toMatch(
      /body: holds "\[withheld\]".*Leave it out/,
    );
  });

  it('leads from its reference to the error that the route threw, and keeps the words of a ToolError', async () => {
    const { client, registry, log } = await start();
    const [, reference] = /^Tool "api_crash" failed. Reference: (\S+)$/.exec(
      textOf(await client.call('api_crash')),
    );
    expect(log.lines.find((line) => line.includes(reference))).toMatch(
      /db exploded\s+at .*model-results\.spec/,
    );
    expect((await failureOf(registry.call('api_crash'))).cause).toBe(exploded);
    expect(textOf(await client.call('api_shipped'))).toBe('That order has shipped. Offer a return instead.');
  });

  it('is encoded by a nestjs-zod DTO with codec, as that of any tool is', async () => {
    const date = z.codec(z.iso.datetime(), z.date(), {
      decode: (text) => new Date(text),
      encode: (at) => at.toISOString(),
    });
    class EventDto {
      static isZodDto = true;
      static codec = true;
      static schema = z.object({ at: date });
    }
    const tool = (name, at) =>
      defineTool({ name, description: 'd', outputSchema: EventDto, execute: () => ({ at, extra: 1 }) });
    const { client } = await start(
      { api_event: { outputSchema: EventDto } },
      { tools: [tool('plain', new Date(0)), tool('wrong', 7)] },
    );
    await client.listTools();
    for (const name of ['api_event', 'plain'])
      expect((await client.call(name)).structuredContent).toEqual({ at: '1970-01-01T00:00:00.000Z' });
    expect((await client.call('wrong')).isError).toBe(true);
  });
});
