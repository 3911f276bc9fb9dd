// No argument is dropped or moved: each reaches the place that the route reads, or the call is refused.
import { text } from 'node:stream/consumers';
import {
  BadRequestException,
  Body,
  Controller,
  createParamDecorator,
  Delete,
  Get,
  Headers,
  Param,
  ParseIntPipe,
  Patch,
  Post,
  Put,
  Query,
  Req,
  UseGuards,
} from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ApiBody, ApiConsumes, ApiHeader, ApiQuery } from '@nestjs/swagger';
import { IsInt, IsOptional, IsString } from 'class-validator';
import { defineTool, RouteTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

class ProductDto {
  @IsOptional() @IsString() name?: string;
  @IsOptional() @IsInt() price?: number;
}

/** Reads the query as the decorator of nestjs-paginate does. */
const Paginate = createParamDecorator((_data, context) => context.switchToHttp().getRequest().query);
const ran = [];

@Controller('shop')
class ShopController {
  @Get() list(@Paginate() { limit = 3 }) {
    return ['a', 'b', 'c'].slice(0, limit);
  }
  @Delete() purge(@Paginate() { olderThan = 'ever' }) {
    return { olderThan };
  }
  @Post('hook') hook(@Req() { body, query }) {
    return { body, query };
  }
  @Patch(':id') update(@Param('id') id: string, @Body() body: ProductDto, @Req() { query }) {
    ran.push(id);
    return { body, query };
  }
  @Put(':id') rename(@Param('id') _id: string, @Query('name') name: string, @Body() body: ProductDto) {
    return { name, body };
  }
  @Get(':id') find(@Param('id') id: string) {
    return { id };
  }
  @Post('loose') loose(@Body({ schema: z.looseObject({ a: z.number() }) }) body) {
    return body;
  }
  @Post('bulk')
  @ApiQuery({ name: 'ids', type: [String], explode: false })
  bulk(@Req() { query }) {
    return { ...query };
  }
}

describe.each(PLATFORMS)('an argument of a route on %s', (platform) => {
  async function start(tools = {}, controller = ShopController) {
    const app = await serve({
      platform,
      controllers: [controller],
      routes: { include: [controller], tools },
    });
    return {
      ...app,
      data: async (...call) => (await app.registry.call(...call)).structuredContent,
      refusal: async (...call) => {
        const { code, message } = await failureOf(app.registry.call(...call));
        expect(code).toBe('INVALID_ARGUMENTS');
        return message;
      },
    };
  }

  it("reaches a decorator of the app's own, in the query or the body by the verb", async () => {
    const { data } = await start();
    expect(await data('shop_list', { limit: 1 })).toEqual(['a']);
    expect(await data('shop_purge', { olderThan: '30d' })).toEqual({ olderThan: '30d' });
    expect(await data('shop_hook', { event: { id: 1 } })).toEqual({ body: { event: { id: 1 } }, query: {} });
  });

  it('is refused with the fields that exist if it is not listed, before the user is asked', async () => {
    const { refusal, data } = await start({ shop_update: { confirm: true } });
    const onElicit = () => Promise.reject(new Error('Nobody should be asked.'));
    ran.length = 0;
    expect(await refusal('shop_update', { id: 'a', price: 6, isAdmin: true }, { onElicit })).toMatch(
      /isAdmin: is not a field of this tool. The fields are: id, name, price$/,
    );
    expect(ran).toEqual([]);
    expect(await refusal('shop_find', { ID: 'a' })).toMatch(/ID: is not a field.*The fields are: id$/);
    expect(await refusal('shop_rename', { id: 'a', body: { prize: 1 } })).toMatch(
      /body\.prize: .*name, price$/,
    );
    expect(await refusal('shop_rename', { id: 'a', body: 'cheap' })).toMatch(/body: expected an object/);
    expect(await refusal('shop_rename', { id: 'a', price: 1, body: { price: 2 } })).toMatch(
      /price: is also given in body/,
    );
    expect(await data('shop_loose', { a: 1, b: 2 })).toEqual({ a: 1, b: 2 });
  });

  it('goes where `in` says, and an inputSchema can list more', async () => {
    const { data } = await start({
      shop_update: { in: { dry: 'query', name: 'query' } },
      shop_hook: { in: { dry: 'query' } },
      shop_find: { inputSchema: z.object({ id: z.string(), more: z.string() }) },
    });
    expect(await data('shop_update', { id: 'a', dry: true, name: 'n', price: 1 })).toEqual({
      body: { price: 1 },
      query: { dry: 'true', name: 'n' },
    });
    expect(await data('shop_hook', { dry: 1, event: 2 })).toEqual({
      body: { event: 2 },
      query: { dry: '1' },
    });
    expect(await data('shop_find', { id: 'a', more: 'b' })).toEqual({ id: 'a' });
  });

  it('is one key with commas if Swagger says so, and is refused if that would change it', async () => {
    const { data, refusal } = await start();
    expect(await data('shop_bulk', { ids: ['a', 'b c'] })).toEqual({ ids: 'a,b c' });
    expect(await refusal('shop_bulk', { ids: ['a,b'] })).toMatch(/ids: is sent with "," between its items/);
    expect(await refusal('shop_bulk', { ids: [] })).toMatch(/ids: is empty/);
    expect(await refusal('shop_bulk', { ids: ['\ud800'] })).toMatch(/ids: has half of a Unicode character/);
  });

  it('is listed under a name that hosts take, and its own name still works', async () => {
    @Controller('people')
    class PeopleController {
      @Get()
      @ApiQuery({ name: 'ids[]', type: [String] })
      list(
        @Query('ids[]') ids: string[],
        @Query('page[size]', ParseIntPipe) size: number,
        @Query('$top') top: number,
      ) {
        return { ids, size, top };
      }
      @Get('own') own(@Query() query) {
        return { ...query };
      }
    }
    const tools = { people_own: { inputSchema: z.object({ $skip: z.number() }) } };
    const { registry, data } = await start(tools, PeopleController);
    expect(Object.keys(registry.get('people_list').inputSchema.properties)).toEqual([
      'ids',
      'page_size',
      'top',
    ]);
    const expected = { ids: ['a', 'b'], size: 5, top: '1' };
    expect(await data('people_list', { ids: ['a', 'b'], page_size: '5', top: 1 })).toEqual(expected);
    expect(await data('people_list', { 'ids[]': ['a', 'b'], 'page[size]': 5, $top: 1 })).toEqual(expected);
    await expect(data('people_list', { top: 1, $top: 2 })).rejects.toThrow(/top: is not a field/);
    expect(await data('people_own', { skip: 2 })).toEqual({ $skip: '2' });
  });

  describe('in a header', () => {
    const keys = [];
    const needsKey = {
      canActivate(context) {
        const key = context.switchToHttp().getRequest().headers['idempotency-key'];
        if (!key) throw new BadRequestException('Idempotency-Key is required');
        return keys.push(key) > 0;
      },
    };
    @Controller('pay')
    @ApiHeader({ name: 'X-Tenant', required: true })
    class PayController {
      @Post()
      @UseGuards(needsKey)
      @ApiHeader({ name: 'Idempotency-Key', required: true })
      pay(@Headers('idempotency-key') key: string, @Headers('x-tenant') tenant: string) {
        return { key, tenant };
      }
      @Put() change(@Headers('if-match') tag: string, @Headers('x-tenant') tenant: string) {
        return { tag, tenant };
      }
    }
    const request = { headers: { 'x-tenant': 'acme' } };

    it('is Idempotency-Key or If-Match, and no header that could choose a tenant', async () => {
      const { registry, data, refusal, log } = await start({}, PayController);
      expect(registry.get('pay_pay').inputSchema).toEqual({
        type: 'object',
        properties: { 'idempotency-key': { type: 'string' } },
        required: ['idempotency-key'],
      });
      expect(await data('pay_pay', { 'idempotency-key': 'k1' }, { request })).toEqual({
        key: 'k1',
        tenant: 'acme',
      });
      expect(await data('pay_change', { 'if-match': '"v1"' })).toEqual({ tag: '"v1"' });
      expect(await refusal('pay_change', { 'x-tenant': 'other' }, { request })).toMatch(
        /x-tenant: is not a field/,
      );
      expect(await refusal('pay_change', { 'if-match': 'a\r\nx-tenant: other' })).toMatch(
        /if-match: is a header/,
      );
      expect(log.lines.filter((line) => line.startsWith('warn'))).toEqual([
        expect.stringMatching(/required header "x-tenant".*: pay_pay, pay_change\./),
      ]);
    });

    it('is any that `in` names', async () => {
      const { data, log } = await start({ '*': { in: { 'X-Tenant': 'header' } } }, PayController);
      expect(await data('pay_change', { 'X-Tenant': 'other' }, { request })).toEqual({ tenant: 'other' });
      expect(log.text()).not.toContain('required header');
      await expect(start({ '*': { in: { Authorization: 'header' } } }, PayController)).rejects.toThrow(
        /Authorization: no argument can set this header/,
      );
    });

    it('is not used up by the request that only asks the guards', async () => {
      const { data } = await start({ pay_pay: { confirm: true } }, PayController);
      keys.length = 0;
      const onElicit = () => ({ action: 'accept' });
      expect(await data('pay_pay', { 'idempotency-key': 'k2' }, { onElicit })).toEqual({ key: 'k2' });
      expect(keys.filter((key) => key === 'k2')).toEqual(['k2']);
    });
  });

  it('has the fields of a Zod object that has an id, as in any tool', async () => {
    const schema = z
      .object({
        status: z.string(),
        get next() {
          return schema.optional();
        },
      })
      .meta({ id: `Filter-${platform}` });
    class FilterDto {
      static isZodDto = true;
      static schema = schema;
    }
    @Controller('reports')
    class ReportsController {
      @Post() @RouteTool() find(@Body() filter: FilterDto) {
        return filter;
      }
    }
    const plain = defineTool({
      name: 'plain',
      description: 'd',
      inputSchema: schema,
      execute: (input) => input,
    });
    const client = await connect(
      'modern',
      (await serve({ platform, controllers: [ReportsController], tools: [plain] })).url,
    );
    const input = { status: 'open', next: { status: 'paid' } };
    for (const { name, inputSchema } of (await client.listTools()).tools) {
      expect(Object.keys(inputSchema.properties)).toEqual(['status', 'next']);
      expect(JSON.parse(textOf(await client.call(name, input)))).toEqual(input);
    }
    expect.assertions(4);
  });
});

it('refuses a later optional part of a path without the one before it', async () => {
  @Controller('reports')
  class ReportsController {
    @Get('sales{/:year}{/:month}') @RouteTool() sales(@Param() params) {
      return { ...params };
    }
    @Get(['id/:id', 'slug/:slug']) @RouteTool() one(@Param() params) {
      return { ...params };
    }
  }
  const { registry } = await serve({ controllers: [ReportsController] });
  for (const args of [{}, { year: '2026' }, { year: '2026', month: '12' }])
    expect((await registry.call('reports_sales', args)).structuredContent).toEqual(args);
  await expect(registry.call('reports_sales', { month: '12' })).rejects.toThrow(
    'year: is required with month',
  );
  expect((await registry.call('reports_one', { slug: 'a' })).structuredContent).toEqual({ slug: 'a' });
  await expect(registry.call('reports_one', { id: '1', slug: 'a' })).rejects.toThrow(
    'id and slug cannot be given together',
  );
});

it.each([
  [undefined, 100],
  [{ routerOptions: { maxParamLength: 20 } }, 20],
])("names the length of a value that is over Fastify's maxParamLength", async (options, most) => {
  const adapter = new FastifyAdapter(options);
  const { registry } = await serve({
    platform: 'fastify',
    adapter,
    controllers: [ShopController],
    routes: { include: ['shop_find'] },
  });
  expect((await registry.call('shop_find', { id: 'x'.repeat(most) })).structuredContent.id).toHaveLength(
    most,
  );
  await expect(registry.call('shop_find', { id: 'x'.repeat(most + 1) })).rejects.toThrow(
    `id: is too long for the router. It has ${most + 1} characters, which is more than maxParamLength (${most})`,
  );
});

it('sends a body in its declared type', async () => {
  @Controller('notes')
  class NotesController {
    @Put('xml') @ApiConsumes('application/xml') write(
      @Body() body: string,
      @Headers('content-type') type: string,
    ) {
      return { body, type };
    }
    @Patch() @ApiConsumes('application/json-patch+json') patch(
      @Body() body: object[],
      @Headers('content-type') type: string,
    ) {
      return { body, type };
    }
    @Post() @ApiConsumes('application/x-www-form-urlencoded', 'application/json') either(
      @Body() body: ProductDto,
    ) {
      return body;
    }
  }
  const { registry } = await serve({
    controllers: [NotesController],
    routes: { include: ['*'] },
    main: (app) =>
      void app
        .useBodyParser('text', { type: 'application/xml' })
        .useBodyParser('json', { type: ['json', '+json'] }),
  });
  const data = async (...call) => (await registry.call(...call)).structuredContent;
  const steps = [{ op: 'remove', path: '/title' }];
  expect(await data('notes_write', { body: '<a>Tea</a>' })).toEqual({
    body: '<a>Tea</a>',
    type: 'application/xml',
  });
  expect(await data('notes_write', { body: '<a>Té</a>' })).toEqual({
    body: '<a>Té</a>',
    type: 'application/xml; charset=utf-8',
  });
  expect(await data('notes_patch', { body: steps })).toEqual({
    body: steps,
    type: 'application/json-patch+json',
  });
  expect(await data('notes_either', { price: 1 })).toEqual({ price: 1 });
  await expect(registry.call('notes_write', { body: { a: 'Tea' } })).rejects.toThrow(
    'body: is sent as application/xml, so it must be text',
  );
});

it('loses no body and no field to a declared type or style that the route does not read', async () => {
  @Controller('odd')
  @ApiConsumes('multipart/form-data')
  class OddController {
    @Patch('json') json(@Body() body: ProductDto) {
      return body;
    }
    @Patch('merge') @ApiConsumes('application/merge-patch+json') merge(@Body() body: ProductDto) {
      ran.push(body);
    }
    @Post('form')
    @ApiConsumes('application/x-www-form-urlencoded')
    form(@Body() _body) {}
    @Put('bytes')
    @ApiBody({ schema: { type: 'string', format: 'binary' } })
    async bytes(@Req() request) {
      return [request.headers['content-type'], await text(request)];
    }
    @Get()
    @ApiQuery({ name: 'filter', type: ProductDto, explode: true })
    @ApiQuery({ name: 'ids', type: [String], explode: false })
    find(@Query('filter') filter: ProductDto, @Query('ids') ids: string[]) {
      return { filter, ids };
    }
  }
  const { registry } = await serve({ controllers: [OddController], routes: { include: ['*'] } });
  const data = async (...call) => (await registry.call(...call)).structuredContent;
  ran.length = 0;
  expect(await data('odd_json', { price: 1 })).toEqual({ price: 1 });
  await expect(data('odd_merge', { price: 1 })).rejects.toThrow(
    /not run.*merge-patch\+json, for which the app has no body parser/,
  );
  expect(ran).toEqual([]);
  await expect(data('odd_form', { body: { tags: [] } })).rejects.toThrow('tags: is empty');
  expect(await data('odd_bytes', { body: { name: 'a.csv', text: 'a,b' } })).toEqual(['text/csv', 'a,b']);
  const query = { filter: { name: 'Tea' }, ids: ['a', 'b'] };
  expect(await data('odd_find', query)).toEqual(query);
});
