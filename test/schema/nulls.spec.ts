import {
  Body,
  Controller,
  Patch,
  StandardSchemaValidationPipe,
  UsePipes,
  ValidationPipe,
} from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { ApiProperty, PartialType } from '@nestjs/swagger';
import { Type } from 'class-transformer';
import { IsInt, IsOptional, IsString, ValidateIf, ValidateNested } from 'class-validator';
import { defineTool, EnableTool, Prompt, RouteTool, Tool, ToolParam } from 'nestjs-mcp-tools';
import * as v from 'valibot';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { CLIENTS, connect } from '../support/clients.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { failureOf } from '../support/waiting.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function parserOf(inputSchema) {
  const tool = defineTool({ name: 't', inputSchema, execute: (input) => input });
  return async (args) => (await tool.execute(args)).structuredContent;
}

async function remoteParserOf(inputSchema) {
  const remote = await scriptedRemote({
    'tools/call': (params) => ({ content: [], structuredContent: params.arguments }),
  });
  remote.tools = [listed('t', { inputSchema })];
  const { registry } = await boot({ mcpServers: { far: { url: remote.url } } });
  return async (args) => (await registry.call('far__t', args)).structuredContent;
}

const isGiven = (_object, value) => value !== undefined;
class RowDto {
  @IsInt() id: number;
  @ValidateIf(isGiven) @IsString() note?: string;
  @ValidateIf(isGiven) @IsInt() rank?: number;
  @IsOptional() @IsString() owner?: string | number | null;
}
class RowsDto {
  @ValidateIf(isGiven) @IsString() since?: string;
  @ValidateNested({ each: true }) @Type(() => RowDto) rows: RowDto[];
}
const Row = z.object({
  id: z.int(),
  note: z.string().optional(),
  rank: z.int().optional(),
  owner: z.string().nullish(),
});
const Rows = z.object({ since: z.string().optional(), rows: z.array(Row) });
const valibotRow = v.object({
  id: v.number(),
  note: v.optional(v.string()),
  rank: v.optional(v.number()),
  owner: v.nullish(v.string()),
});
const rowsJson = () => JSON.parse(JSON.stringify(z.toJSONSchema(Rows, { reused: 'ref' })));

describe.each([
  ['Zod', () => parserOf(Rows)],
  [
    'Valibot',
    () =>
      parserOf(toStandardJsonSchema(v.object({ since: v.optional(v.string()), rows: v.array(valibotRow) }))),
  ],
  ['JSON Schema', () => parserOf(rowsJson())],
  ['a DTO', () => parserOf(RowsDto)],
  ["a remote's schema", () => remoteParserOf(rowsJson())],
])('a null for %s', (_kind, newParser) => {
  it('counts as left out where it would be refused, at any depth, and arrives where it is taken', async () => {
    const args = { since: null, rows: [{ id: '1', note: null, owner: null }] };
    const before = structuredClone(args);
    expect(await (await newParser())(args)).toEqual({ rows: [{ id: 1, owner: null }] });
    expect(args).toEqual(before);
  });

  it('is refused for a required field and for an item, and is no problem beside another', async () => {
    const parse = await newParser();
    const { message } = await failureOf(parse({ since: null, rows: [{ id: null }] }));
    expect(message).toContain('rows.0.id');
    expect(message).not.toContain('since');
    expect((await failureOf(parse({ rows: [null] }))).code).toBe('INVALID_ARGUMENTS');
  });

  it('is left out all through a large value', async () => {
    const rows = times(2000, (id) => ({ id, note: null, rank: id === 1999 ? null : 1, owner: null }));
    const parsed = await (await newParser())({ rows });
    expect(parsed.rows.filter((row) => 'note' in row || row.owner !== null)).toEqual([]);
    expect(parsed.rows.slice(-2)).toEqual([
      { id: 1998, rank: 1, owner: null },
      { id: 1999, owner: null },
    ]);
  });
});

describe('a null', () => {
  it('gets the default, whatever the schema would make of it', async () => {
    const parse = parserOf(
      z.object({
        limit: z.number().default(10),
        price: z.coerce.number().optional(),
        dryRun: z.coerce.boolean().default(true),
        since: z.coerce.date().optional(),
        any: z.unknown().optional(),
      }),
    );
    expect(await parse({ limit: null, price: null, dryRun: null, since: null, any: null })).toEqual({
      limit: 10,
      dryRun: true,
      any: null,
    });
  });

  it('stays refused in a map, under an unknown name, and where a rule forbids a listed null', async () => {
    for (const [schema, args] of [
      [z.object({ labels: z.record(z.string(), z.string()) }), { labels: { a: null } }],
      [z.strictObject({}), { typo: null }],
      [z.object({ price: z.coerce.number() }), { price: null }],
      [z.object({ prices: z.array(z.coerce.number()) }), { prices: [null] }],
      [
        z.object({
          owner: z
            .string()
            .nullish()
            .refine((owner) => owner !== null),
        }),
        { owner: null },
      ],
    ])
      expect((await failureOf(parserOf(schema)(args))).code).toBe('INVALID_ARGUMENTS');
  });

  const Either = z.union([
    z.object({ x: z.number(), a: z.string().optional(), b: z.string().optional() }),
    z.object({ y: z.number(), a: z.string().nullish(), b: z.string().optional() }),
  ]);
  it.each([Either, JSON.parse(JSON.stringify(z.toJSONSchema(Either)))])(
    'is read by the branch of a union that its object fits (%#)',
    async (schema) => {
      expect(await parserOf(schema)({ x: 1, a: null, b: null })).toEqual({ x: 1 });
      expect(await parserOf(schema)({ y: 1, a: null, b: null })).toEqual({ y: 1, a: null });
    },
  );

  it('is found inside a union that names no field', async () => {
    const schema = v.object({ pick: v.union([valibotRow, v.object({ name: v.string() })]) });
    const parsed = await parserOf(toStandardJsonSchema(schema))({ pick: { id: 1, note: null, owner: null } });
    expect(parsed).toEqual({ pick: { id: 1, owner: null } });
  });

  it('costs a second validation only when it is refused', async () => {
    let runs = 0;
    const parse = parserOf(z.preprocess((value) => (runs++, value), Row));
    await parse({ id: 1, owner: null });
    await failureOf(parse({ id: [], owner: null }));
    expect(runs).toBe(2);
  });
});

describe('in an app with a ValidationPipe', () => {
  class EditDto {
    @IsInt() limit: number = 10;
    @ApiProperty({ nullable: true }) @IsOptional() @IsString() owner?: string;
    @IsOptional() @IsString() name?: string;
    @IsOptional() @ValidateNested({ each: true }) @Type(() => RowDto) rows?: Map<string, RowDto>;
  }
  @EnableTool()
  class Tools {
    @Tool() edit(dto: EditDto) {
      return { ...dto, rows: Object.fromEntries(dto.rows) };
    }
    @Tool() fields(
      @ToolParam('size', z.number().default(3)) size,
      @ToolParam('owner', z.string().nullish()) owner,
      @ToolParam('row') row: RowDto,
      page: number = 1,
      @ToolParam('price', z.coerce.number().optional()) price = undefined,
    ) {
      return { size, owner, row, page, price };
    }
    @Prompt({ inputSchema: z.object({ tone: z.string().default('plain') }) }) write({ tone }) {
      return tone;
    }
  }
  class UpdateDto extends PartialType(RowsDto) {}
  @Controller()
  class Routes {
    @RouteTool({ name: 'patch' }) @Patch('a') patch(@Body() dto: EditDto) {
      return dto;
    }
    @RouteTool({ name: 'partial' }) @Patch('e') partial(@Body() dto: UpdateDto) {
      return dto;
    }
    @RouteTool({ name: 'single' }) @Patch('f') single(@Body('name') name: string, @Body('tag') tag: unknown) {
      return { name, tag };
    }
    @RouteTool({ name: 'whole' }) @Patch('c') @UsePipes(new StandardSchemaValidationPipe()) whole(
      @Body({ schema: Row }) row: object,
    ) {
      return row;
    }
    @RouteTool({ name: 'named' }) @Patch('d') @UsePipes(new StandardSchemaValidationPipe()) named(
      @Body('size', { schema: z.number().default(3) }) size: unknown,
      @Body('rows', { schema: z.array(Row) }) rows: unknown,
    ) {
      return { size, rows };
    }
    @RouteTool({ name: 'checked', inputSchema: RowDto }) @Patch('b') checked(@Body() dto: RowDto) {
      return dto;
    }
  }
  const start = async (kind = 'modern') => {
    const pipe = { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true }) };
    return connect(kind, (await serve({ providers: [Tools, pipe], controllers: [Routes] })).url);
  };

  it.each([
    [
      'edit',
      { limit: null, owner: null, name: null, rows: { a: { id: 1, note: null } } },
      { limit: 10, owner: null, rows: { a: { id: 1 } } },
    ],
    [
      'fields',
      { size: null, owner: null, row: { id: 1, note: null }, page: null, price: null },
      { size: 3, owner: null, row: { id: 1 }, page: 1 },
    ],
    ['patch', { owner: null, name: null }, { limit: 10, owner: null }],
    ['whole', { id: 1, note: null, owner: null }, { id: 1, owner: null }],
    ['named', { size: null, rows: [{ id: 1, note: null }] }, { size: 3, rows: [{ id: 1 }] }],
    ['checked', { id: 1, note: null, owner: null }, { id: 1, owner: null }],
  ])('the tool %s gets the nulls that it takes, and no others', async (name, args, expected) => {
    const result = await (await start()).call(name, args);
    expect(result.structuredContent ?? result).toEqual(expected);
  });

  it.each([
    [
      'partial',
      { since: null, rows: [{ id: 1, note: null }] },
      '{"rows":[{"id":1}]}',
      '"since", "rows[].note"',
    ],
    ['single', { name: null, tag: null }, '{"tag":null}', '"name"'],
    ['checked', { id: 1, note: null }, '{"id":1}', '"note"'],
  ])(
    'the route %s erases nothing for a null, and its result names what was left alone',
    async (name, args, body, names) => {
      const { content } = await (await start()).call(name, args);
      expect(content.map(({ text }) => text)).toEqual([
        body,
        `These fields were left alone, since they do not take null: ${names}.`,
      ]);
    },
  );

  it.each(CLIENTS)(
    "a null for a prompt's optional argument counts as left out, from a %s client",
    async (kind) => {
      const { messages } = await (await start(kind)).getPrompt({ name: 'write', arguments: { tone: null } });
      expect(messages[0].content.text).toBe('plain');
    },
  );
});
