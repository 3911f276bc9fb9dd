// How a route's path, query and body are listed as one input, and what its handler then gets.
import {
  Body,
  Controller,
  DefaultValuePipe,
  Delete,
  Get,
  Param,
  ParseArrayPipe,
  ParseBoolPipe,
  ParseEnumPipe,
  ParseIntPipe,
  ParseUUIDPipe,
  Patch,
  Post,
  Put,
  Query,
  Req,
  StandardSchemaValidationPipe,
  ValidationPipe,
} from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { NodeAdapter } from '@nestjs/platform-node';
import {
  ApiBody,
  ApiExtraModels,
  ApiOperation,
  ApiParam,
  ApiProperty,
  ApiQuery,
  getSchemaPath,
} from '@nestjs/swagger';
import Ajv from 'ajv/dist/2020.js';
import { plainToInstance, Transform, Type } from 'class-transformer';
import {
  IsArray,
  IsBoolean,
  IsDate,
  IsInt,
  IsOptional,
  IsString,
  Max,
  MinLength,
  ValidateNested,
} from 'class-validator';
import fc from 'fast-check';
import { RouteTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

class ChangesDto {
  @IsString() @MinLength(2) title: string;
  @IsOptional() @IsInt() @Max(10) amount?: number;
}
class RangeDto {
  @Type(() => Number) @IsInt() from: number;
  @IsOptional() @IsString({ each: true }) units?: string[];
}
class SearchDto {
  @IsOptional() @IsString() text?: string;
  @IsOptional() @IsInt() page?: number;
  @IsOptional() @IsBoolean() open?: boolean;
  @IsOptional() @Transform(({ obj }) => obj.paid === 'true') @IsBoolean() paid?: boolean;
  @IsOptional() @IsArray() @IsString({ each: true }) tags?: string[];
  @IsOptional() @Transform(({ value }) => value.split(',')) @IsString({ each: true }) fields?: string[];
  @IsOptional() @Type(() => Date) @IsDate() since?: Date;
  @IsOptional() @ValidateNested() @Type(() => RangeDto) range?: RangeDto;
  @IsOptional()
  @Transform(({ value }) => plainToInstance(RangeDto, JSON.parse(value)))
  @ValidateNested({ each: true })
  @Type(() => RangeDto)
  ranges?: RangeDto[];
}

@Controller('orders')
class OrdersController {
  @Get() @RouteTool() search(@Query() query: SearchDto) {
    return query;
  }

  @Patch(':id')
  @RouteTool()
  @ApiOperation({ summary: 'Change an order', description: 'Only while it is open.' })
  update(
    @Param('id', ParseIntPipe) id: number,
    @Query('notify') notify: boolean,
    @Body() changes: ChangesDto,
  ) {
    return { id, notify, changes };
  }

  @Put(':title') @RouteTool() rename(@Param('title') old: string, @Body() changes: ChangesDto) {
    return { old, changes };
  }
  @Post('many') @RouteTool() many(@Body(new ParseArrayPipe({ items: ChangesDto })) all: ChangesDto[]) {
    return all;
  }
  @Post(':id/copy') @RouteTool() copy(@Param('id') id: string, @Query('id') target: string) {
    return { id, target };
  }
  @Delete(':id') @RouteTool() remove(@Param('id') id: string, @Req() request) {
    return { id, type: request.headers['content-type'] ?? null };
  }
}

const validating = (options) => (app) =>
  void app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true, ...options }));
const dataOf = async (registry, name, args) => (await registry.call(name, args)).structuredContent;

describe('the listing of a route', () => {
  const listed = async (type) => (await serve({ controllers: [type] })).registry;

  it("has a name, Swagger's description, the hints of its verb, and one flat input", async () => {
    const registry = await listed(OrdersController);
    const { description, inputSchema, outputSchema } = registry.get('orders_update');
    expect([description, outputSchema]).toEqual(['Change an order\n\nOnly while it is open.', undefined]);
    expect(inputSchema).toEqual({
      type: 'object',
      properties: {
        id: { type: 'integer' },
        notify: { type: 'boolean' },
        title: { type: 'string', minLength: 2 },
        amount: { type: 'integer', maximum: 10 },
      },
      required: ['id', 'title'],
    });
    expect(
      ['search', 'update', 'rename', 'remove'].map((name) => registry.get(`orders_${name}`).annotations),
    ).toEqual([
      { readOnlyHint: true },
      undefined,
      { idempotentHint: true },
      { idempotentHint: true, destructiveHint: true },
    ]);
  });

  it("takes types from Nest's pipes, from Swagger, and from a parameter's schema", async () => {
    enum Size {
      Small = 's',
      Large = 'l',
    }
    @Controller('cups')
    class CupsController {
      @Post(':id/:shelf')
      @RouteTool()
      @ApiParam({ name: 'shelf', type: Number, description: 'From the top' })
      @ApiQuery({ name: 'colour', enum: ['red', 'blue'], required: false })
      @ApiBody({ type: ChangesDto })
      fill(
        @Param('id', ParseUUIDPipe) _id,
        @Query('size', new ParseEnumPipe(Size)) _size,
        @Query('count', new DefaultValuePipe(1), ParseIntPipe) _count,
        @Query('hot', new ParseBoolPipe({ optional: true })) _hot,
        @Query('ids', new ParseArrayPipe({ items: Number })) _ids,
        @Query('note', { schema: z.string().max(5).optional() }) _note,
      ) {}
    }
    expect((await listed(CupsController)).get('cups_fill').inputSchema).toMatchObject({
      properties: {
        id: { type: 'string', format: 'uuid' },
        shelf: { type: 'number', description: 'From the top' },
        size: { enum: ['s', 'l'] },
        count: { type: 'integer', default: 1 },
        hot: { type: 'boolean' },
        ids: { type: 'array', items: { type: 'number' } },
        note: { type: 'string', maxLength: 5 },
        colour: { enum: ['red', 'blue'] },
        title: { type: 'string' },
      },
      required: ['id', 'shelf', 'size', 'ids', 'title'],
    });
  });

  it('is not misled by a bare @ApiBody, an entity in the path, a model by reference or a class with no rules', async () => {
    class Bare {}
    class Extra {
      @ApiProperty() size: number;
    }
    @Controller('odd')
    class OddController {
      @Post('a/:id')
      @RouteTool()
      @ApiBody({ description: 'The changes' })
      described(
        @Param('id', { transform: (id) => ({ title: id }) }) _entity: ChangesDto,
        @Body() _changes: ChangesDto,
      ) {}
      @Post('b')
      @RouteTool()
      @ApiExtraModels(Extra)
      @ApiBody({ schema: { $ref: getSchemaPath(Extra) } })
      referred(@Body() _body) {}
      @Post('c') @RouteTool() bare(@Body() body: Bare) {
        return body;
      }
    }
    const registry = await listed(OddController);
    const propertiesOf = (name) => registry.get(name).inputSchema.properties;
    expect(Object.keys(propertiesOf('odd_described'))).toEqual(['id', 'title', 'amount']);
    expect(propertiesOf('odd_described').id).toEqual({ type: 'string' });
    expect(propertiesOf('odd_referred')).toEqual({ size: { type: 'number' } });
    expect(propertiesOf('odd_bare')).toMatchObject({ body: { type: 'object' } });
    expect(await dataOf(registry, 'odd_bare', { body: { a: 1 }, b: 2 })).toEqual({ a: 1, b: 2 });
  });

  it('keeps the references of a recursive body right, beside the fields of the path', async () => {
    class FolderDto {
      @IsString() name: string;
      @IsOptional() @ValidateNested({ each: true }) @Type(() => FolderDto) children?: FolderDto[];
    }
    @Controller('disks')
    class DisksController {
      @Post(':disk') @RouteTool() add(@Param('disk') _disk: string, @Body() _folder: FolderDto) {}
    }
    const fits = new Ajv().compile((await listed(DisksController)).get('disks_add').inputSchema);
    expect(fits({ disk: 'c', name: 'a', children: [{ name: 'b', children: [] }] })).toBe(true);
    expect(fits({ disk: 'c', name: 'a', children: [{ name: 1 }] })).toBe(false);
  });
});

describe.each(PLATFORMS)('the input of a route on %s', (platform) => {
  const start = (options) =>
    serve({ platform, controllers: [OrdersController], main: validating(), ...options });

  it.each(['default', 'nesting'])(
    'reaches the handler as meant through a %s query parser',
    async (parser) => {
      const main = (app) => {
        if (parser === 'nesting' && platform === 'express') app.set('query parser', 'extended');
        validating({ transformOptions: { enableImplicitConversion: true } })(app);
      };
      const { default: qs } = await import('qs');
      const nesting = {
        fastify: () => new FastifyAdapter({ routerOptions: { querystringParser: qs.parse } }),
        node: () => new NodeAdapter({ querystringParser: qs.parse }),
      };
      const adapter = parser === 'nesting' ? nesting[platform]?.() : undefined;
      const { registry } = await start({ main, adapter });
      for (const query of [
        { text: 'a&b=c d+é', page: 2, open: true, paid: true, since: '2026-01-02T03:04:05.000Z' },
        { open: false, paid: false, text: '' },
        { tags: ['a,b'] },
        { tags: ['a', 'b'] },
        { tags: [] },
        { fields: ['a', 'b'] },
        { fields: ['a'] },
        { range: { from: 1 } },
        { range: { from: 1, units: ['m'] } },
        { range: { from: 1, units: ['m', 's'] } },
        { ranges: [{ from: 1 }] },
        { ranges: [{ from: 1, units: ['m'] }, { from: 2 }] },
      ])
        expect(await dataOf(registry, 'orders_search', query)).toEqual(query);
    },
  );

  it('is what middleware and hooks see too, and has no object where the listing has text', async () => {
    const seen = [];
    const main = (app) => {
      if (platform !== 'fastify')
        app.use((request, _response, next) => (seen.push({ ...request.query }), next()));
      else
        app
          .getHttpAdapter()
          .getInstance()
          .addHook('onRequest', async ({ query }) => void seen.push({ ...query }));
    };
    const { registry } = await start({ main });
    for (const [given, expected] of [
      [
        { tags: ['a'], range: { from: 1 } },
        { tags: ['a'], range: { from: '1' } },
      ],
      [{ tags: ['mine', ['theirs']] }, { tags: ['mine', '["theirs"]'] }],
      [
        { tags: { $ne: 'x' }, text: { $ne: 'x' } },
        { tags: '{"$ne":"x"}', text: '{"$ne":"x"}' },
      ],
      [{ range: { from: { $gt: 0 } } }, { range: { from: '{"$gt":0}' } }],
    ])
      expect([await dataOf(registry, 'orders_search', given), seen.pop()]).toEqual([expected, expected]);
  });

  it('has false as false, whichever way the route converts it', async () => {
    class FlagsDto {
      @Transform(({ value }) => ({ true: true, false: false })[value]) @IsBoolean() strict: boolean;
      @Type(() => Boolean) @IsBoolean() loose: boolean;
    }
    class FilterDto {
      @ValidateNested() @Type(() => FlagsDto) flags: FlagsDto;
    }
    const coerced = z.coerce.boolean();
    @Controller('flags')
    class FlagsController {
      @Get('dto') @RouteTool() dto(@Query(new ValidationPipe({ transform: true })) query: FilterDto) {
        return query;
      }
      @Get('zod') @RouteTool() zod(
        @Query({ schema: z.object({ all: coerced }) }) { all },
        @Query('one', { schema: coerced }) one,
      ) {
        return { all, one };
      }
    }
    const { registry } = await serve({
      platform,
      controllers: [FlagsController],
      main: (app) => void app.useGlobalPipes(new StandardSchemaValidationPipe()),
    });
    for (const flag of [true, false]) {
      for (const [name, args] of [
        ['flags_dto', { flags: { strict: flag, loose: flag } }],
        ['flags_zod', { all: flag, one: flag }],
      ])
        expect(await dataOf(registry, name, args)).toEqual(args);
    }
  });

  it('is refused where a transform could not get it back, and an empty list is left out', async () => {
    const { registry } = await start();
    expect((await failureOf(registry.call('orders_search', { fields: ['a,b'] }))).message).toMatch(
      /fields: .*comma/,
    );
    expect(await dataOf(registry, 'orders_search', { fields: [] })).toEqual({});
  });

  it('keeps a field named body, and the defaults of a given DTO', async () => {
    class PageDto {
      @IsInt() size: number = 5;
    }
    @Controller('posts')
    class PostsController {
      @Post('a') @RouteTool({ inputSchema: z.object({ title: z.string(), body: z.json() }) }) given(
        @Body() body,
      ) {
        return body;
      }
      @Post('b') @RouteTool() untyped(@Body() body) {
        return body;
      }
      @Post('c') @RouteTool({ inputSchema: PageDto }) page(@Body() body) {
        return body;
      }
    }
    const { registry } = await serve({ platform, controllers: [PostsController] });
    for (const [name, body] of [
      ['given', 'text'],
      ['given', { a: 1 }],
      ['untyped', 'text'],
      ['untyped', [1]],
    ])
      expect(await dataOf(registry, `posts_${name}`, { title: 'Hi', body })).toEqual({ title: 'Hi', body });
    expect(await dataOf(registry, 'posts_page', {})).toEqual({ size: 5 });
  });

  it('is refused for what a given JSON Schema does not list in a union, a tuple or by a pattern', async () => {
    const only = (name, more) => ({
      type: 'object',
      properties: { [name]: { type: 'string' } },
      required: [name],
      ...more,
    });
    const properties = {
      either: { anyOf: [only('a', { additionalProperties: false }), only('b')] },
      pair: { type: 'array', prefixItems: [only('a')] },
      map: { type: 'object', patternProperties: { '^x-': { type: 'string' } } },
    };
    @Controller('strict')
    class StrictController {
      @Post() @RouteTool({ inputSchema: { type: 'object', properties } }) echo(@Body() body) {
        return body;
      }
    }
    const { registry } = await serve({ platform, controllers: [StrictController] });
    const role = 'admin';
    const extra = { either: { b: 'x', role }, pair: [{ a: 'x', role }], map: { 'x-a': 'x', role } };
    expect((await failureOf(registry.call('strict_echo', extra))).message).toMatch(
      /either\.role: is not a field.*pair\.0\.role: is not a field.*map\.role: is not a field/,
    );
    const listed = { either: { b: 'x' }, pair: [{ a: 'x' }], map: { 'x-a': 'x' } };
    expect(await dataOf(registry, 'strict_echo', listed)).toEqual(listed);
  });

  it('is not put back over what the app has changed in the query', async () => {
    const main = (app) => {
      const scope = (request) => Object.defineProperty(request, 'query', { value: { tags: 'mine' } });
      if (platform !== 'fastify') app.use((request, _response, next) => (scope(request), next()));
      else
        app
          .getHttpAdapter()
          .getInstance()
          .addHook('onRequest', async (request) => void scope(request));
    };
    expect(await dataOf((await start({ main })).registry, 'orders_search', { tags: ['theirs'] })).toEqual({
      tags: 'mine',
    });
  });

  it('loses nothing when names clash, or the body is an array or absent', async () => {
    const { registry } = await start();
    const changes = { title: 'new' };
    expect(registry.get('orders_rename').inputSchema).toMatchObject({
      properties: { body: { required: ['title'] } },
      required: ['title', 'body'],
    });
    expect(await dataOf(registry, 'orders_rename', { title: 'old', body: changes })).toEqual({
      old: 'old',
      changes,
    });
    expect(await dataOf(registry, 'orders_copy', { id: 'a', query: { id: 'b' } })).toEqual({
      id: 'a',
      target: 'b',
    });
    expect(registry.get('orders_many').inputSchema.properties.body).toMatchObject({
      type: 'array',
      items: { required: ['title'] },
    });
    expect(await dataOf(registry, 'orders_many', { body: [changes, changes] })).toEqual([changes, changes]);
    expect(await dataOf(registry, 'orders_remove', { id: 'a', unknown: 1 })).toEqual({ id: 'a', type: null });
  });

  it("gets the route's own 400, in words that name the fields", async () => {
    const { registry } = await start();
    expect(await failureOf(registry.call('orders_update', { id: 1, title: 'x', amount: 11 }))).toMatchObject({
      code: 'INVALID_ARGUMENTS',
      message:
        '400 Bad Request: title must be longer than or equal to 2 characters; amount must not be greater than 10',
    });
    expect((await failureOf(registry.call('orders_update', { title: 'xy' }))).message).toMatch(
      /id: is required/,
    );
    const tags = Array.from({ length: 1001 }, () => 'a');
    expect((await failureOf(registry.call('orders_search', { tags }))).message).toMatch(
      /do not fit in a URL/,
    );
  });

  it('is named beside a masked 500 if it does not fit the listing, since the route may not validate it', async () => {
    @Controller('lax')
    class LaxController {
      @Post() @RouteTool() count(@Body() { tags }: SearchDto) {
        return tags.map(String).length;
      }
    }
    const { registry } = await serve({ platform, controllers: [LaxController] });
    expect((await failureOf(registry.call('lax_count', { tags: 7 }))).message).toMatch(
      /failed\. Reference: [\w-]+\. Its arguments do not fit.*tags: /,
    );
    expect((await failureOf(registry.call('lax_count', {}))).message).toMatch(/failed\. Reference: [\w-]+$/);
  });

  it('is held to a given inputSchema, and no field outside that is sent', async () => {
    class ProfileDto {
      @Transform(({ value }) => `${value}!`) @IsString() name: string;
    }
    const name = { type: 'string' };
    @Controller('users')
    class UsersController {
      @Patch('zod/:id')
      @RouteTool({
        inputSchema: z.object({ id: z.number(), name: z.string().min(2), mode: z.string().default('soft') }),
      })
      zod(@Param('id') id: string, @Query('mode') mode: string, @Body() body) {
        return { id, mode, body };
      }
      @Patch('json')
      @RouteTool({
        inputSchema: { type: 'object', properties: { profile: { type: 'object', properties: { name } } } },
      })
      json(@Req() request) {
        return request.body;
      }
      @Patch('dto')
      @RouteTool({ inputSchema: ProfileDto })
      dto(@Body() plain, @Body(new ValidationPipe({ transform: true })) made: ProfileDto) {
        return [plain, made.name];
      }
    }
    const { registry } = await serve({ platform, controllers: [UsersController] });
    const role = 'admin';
    for (const [name, args] of [
      ['users_zod', { id: '1', name: 'Ann', role }],
      ['users_json', { profile: { name: 'Ann', role } }],
      ['users_dto', { name: 'Ann', role }],
    ])
      expect((await failureOf(registry.call(name, args))).message).toMatch(/role: is not a field/);
    expect(await dataOf(registry, 'users_zod', { id: '1', name: 'Ann' })).toEqual({
      id: '1',
      mode: 'soft',
      body: { name: 'Ann' },
    });
    expect((await failureOf(registry.call('users_zod', { id: 1, name: 'A' }))).code).toBe(
      'INVALID_ARGUMENTS',
    );
    expect(await dataOf(registry, 'users_json', { profile: { name: 'Ann' } })).toEqual({
      profile: { name: 'Ann' },
    });
    expect(await dataOf(registry, 'users_dto', { name: 'Ann' })).toEqual([{ name: 'Ann' }, 'Ann!']);
  });

  it('gives the same outcome and body as the same request over REST', async () => {
    const { url, origin } = await start({ main: validating({ forbidNonWhitelisted: true }) });
    const client = await connect('modern', url);
    const text = fc.string({ unit: 'grapheme', maxLength: 12 });
    const inputs = fc.record(
      {
        id: fc.oneof(
          { weight: 4, arbitrary: fc.integer() },
          text.filter((id) => !/^\.{0,2}$/.test(id)),
        ),
        notify: fc.oneof(fc.boolean(), text),
        title: fc.oneof({ weight: 6, arbitrary: text }, fc.jsonValue({ maxDepth: 1 })),
        amount: fc.oneof(
          { weight: 6, arbitrary: fc.integer({ min: -5, max: 12 }) },
          // A null for an optional field means that it is left out, which has tests of its own.
          fc.jsonValue({ maxDepth: 1 }).filter((value) => value !== null),
        ),
      },
      { requiredKeys: ['id'] },
    );
    const statuses = new Set();
    await fc.assert(
      fc.asyncProperty(inputs, async (input) => {
        const { id, notify, ...body } = input;
        const query = notify === undefined ? '' : `?${new URLSearchParams({ notify })}`;
        const rest = await fetch(`${origin}/orders/${encodeURIComponent(id)}${query}`, {
          method: 'PATCH',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify(body),
        });
        const [answer, result] = [await rest.text(), await client.call('orders_update', input)];
        statuses.add(rest.status);
        const expected = rest.ok
          ? answer
          : `${rest.status} ${rest.statusText}: ${[JSON.parse(answer).message].flat().join('; ')}`;
        expect([!result.isError, textOf(result)]).toEqual([rest.ok, expected]);
      }),
      { numRuns: 300 },
    );
    expect(statuses).toEqual(new Set([200, 400]));
  });
});
