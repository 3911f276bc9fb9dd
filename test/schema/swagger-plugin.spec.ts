import { join } from 'node:path';
import { defineTool } from 'nestjs-mcp-tools';
import { listedType } from '../../lib/schema/dto/class-schema.js';
import { compileStrictly } from '../fixtures/strict-schema.js';
import { folderWith } from '../support/cleanup.js';
import { startNode } from '../support/processes.js';

const SOURCE = `
  import { ApiHideProperty, ApiProperty, PartialType, PickType } from '@nestjs/swagger';
  import { IsNotEmpty, IsOptional, Matches, MaxLength } from 'class-validator';
  export enum Size { Small = 's', Large = 'l' }
  export class Part { sku: string; parts?: Part[]; }
  export class Order {
    /**
     * Who pays
     * @example 'Ann'
     */
    buyer: string;
    note?: string | null;
    count: number = 1;
    size: Size;
    sizes: Size[];
    due: Date;
    grid: number[][];
    place: { lat: number; name?: string };
    @ApiProperty({ description: 'What is in it' }) parts: Part[];
    anything: unknown;
    @ApiHideProperty() secret: string;
  }
  export class OrderChanges extends PartialType(PickType(Order, ['buyer', 'sizes'] as const)) {}
  export class Search {
    @IsNotEmpty() @Matches(/^a/i) text: string | null;
    @IsOptional() @MaxLength(3, { each: true }) tags?: string[];
    unchecked: string;
  }`;

it("lists what Swagger's CLI plugin has found, for a route, an input and an output", async () => {
  const folder = folderWith({ 'order.dto.ts': SOURCE, 'package.json': '{"type":"module"}' });
  const compiler = startNode(['test/fixtures/compile-with-swagger-plugin.js', join(folder, 'order.dto.ts')]);
  expect([await compiler.exited, compiler.stderr]).toEqual([0, '']);
  const { Order, OrderChanges, Search } = await import(join(folder, 'order.dto.js'));

  const { json, untyped } = listedType(Order);
  const size = { type: 'string', enum: ['s', 'l'] };
  const buyer = { type: 'string', description: 'Who pays', examples: ['Ann'] };
  compileStrictly(json);
  expect(json.properties).toEqual({
    buyer,
    note: { type: ['string', 'null'] },
    count: { type: 'number', default: 1 },
    size,
    sizes: { type: 'array', items: size },
    due: { type: 'string', format: 'date-time' },
    grid: { type: 'array', items: { type: 'array', items: { type: 'number' } } },
    place: {
      type: 'object',
      properties: { lat: { type: 'number' }, name: { type: 'string' } },
      required: ['lat'],
    },
    parts: { type: 'array', items: { $ref: '#/$defs/Part' }, description: 'What is in it' },
    anything: {},
  });
  expect(json.required.toSorted()).toEqual([
    'anything',
    'buyer',
    'due',
    'grid',
    'parts',
    'place',
    'size',
    'sizes',
  ]);
  expect(untyped).toEqual(['anything']);
  expect(listedType(OrderChanges).json).toEqual({
    type: 'object',
    properties: { buyer, sizes: { type: 'array', items: size } },
  });

  const execute = () => ({ buyer: null, secret: 's', parts: [{ sku: 'a', cost: 1 }] });
  const tool = defineTool({ name: 't', inputSchema: Search, outputSchema: Order, execute });
  expect(tool.inputSchema.properties).toEqual({
    text: { type: 'string' },
    tags: { type: 'array', items: { type: 'string', maxLength: 3 } },
  });
  expect((await tool.execute({ text: 'A' })).structuredContent).toEqual({
    buyer: null,
    parts: [{ sku: 'a' }],
  });
}, 90_000);
