import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { Type } from 'class-transformer';
import { IsArray, IsDate, IsEnum, IsInt, IsOptional, IsString, Min, ValidateNested } from 'class-validator';
import { defineTool } from 'nestjs-mcp-tools';
import * as v from 'valibot';
import { z } from 'zod';
import { z as z3 } from 'zod3';
import { failureOf } from '../support/waiting.js';

function toolWith(inputSchema) {
  let seen;
  const tool = defineTool({ name: 't', inputSchema, execute: (input) => void (seen = input) });
  return {
    listed: tool.inputSchema,
    parse: (args) => tool.execute(args).then(() => seen),
    refusal: async (args) => {
      const { code, message } = await failureOf(tool.execute(args));
      expect(code).toBe('INVALID_ARGUMENTS');
      return message;
    },
  };
}

describe('a Zod schema', () => {
  it('lists a date and a bigint as text, and gives the tool the real thing', async () => {
    const tool = toolWith(z.object({ at: z.date(), big: z.array(z.bigint()) }));
    expect(tool.listed.properties).toMatchObject({
      at: { type: 'string' },
      big: { items: { type: 'string' } },
    });
    expect(await tool.parse({ at: '2026-01-02T03:04:05Z', big: ['9007199254740993'] })).toEqual({
      at: new Date('2026-01-02T03:04:05Z'),
      big: [9007199254740993n],
    });
    expect(await tool.refusal({ at: '2026-02-30', big: [] })).toContain('at:');
  });

  const Tree = z.object({
    id: z.number(),
    get children() {
      return z.array(Tree).optional();
    },
  });
  it.each([
    [
      'a union',
      z.union([z.object({ id: z.number() }), z.object({ name: z.string() })]),
      { id: 1 },
      { id: [] },
    ],
    ['a transform', z.object({ id: z.number() }).transform(({ id }) => ({ id })), { id: 1 }, {}],
    ['an async refine', z.object({ id: z.number().refine(async (id) => id > 0) }), { id: 1 }, { id: 0 }],
    ['a recursive schema', Tree, { id: 1, children: [{ id: 2 }] }, { id: 1, children: [{}] }],
  ])('lists %s as an object, and enforces it', async (_kind, schema, good, bad) => {
    const tool = toolWith(schema);
    expect(tool.listed.type).toBe('object');
    expect(await tool.parse(good)).toEqual(good);
    expect(await tool.refusal(bad)).toContain('id:');
  });
});

describe('a schema that cannot be used', () => {
  it.each([
    [
      z.object({ outer: z.object({ tags: z.set(z.string()) }) }),
      /defineTool\("t"\): inputSchema: the field "outer.tags"/,
    ],
    [z3.object({ id: z3.string() }), /Zod 3 schema.*Install zod 4/],
    [z.string(), /must describe an object/],
    [{ id: z.string() }, /Wrap it in z.object/],
    [v.object({ id: v.string() }), /toStandardJsonSchema/],
    [{ type: 'object', properties: { a: { type: 'text' } } }, /not a usable JSON Schema/],
    [class Empty {}, /Empty has no class-validator rules/],
  ])('is refused with the fix (%#)', (schema, message) => {
    expect(() => toolWith(schema)).toThrow(message);
  });
});

describe.each([
  ['Zod', z.object({ days: z.number().min(1), filter: z.object({ a: z.number() }), note: z.string() })],
  [
    'Valibot',
    toStandardJsonSchema(
      v.object({
        days: v.pipe(v.number(), v.minValue(1)),
        filter: v.object({ a: v.number() }),
        note: v.string(),
      }),
    ),
  ],
  [
    'JSON Schema',
    {
      type: 'object',
      properties: {
        days: { type: 'number', minimum: 1 },
        filter: { type: 'object', properties: { a: { type: 'number' } } },
        note: { type: 'string' },
      },
    },
  ],
])('text where %s wants something else', (_kind, schema) => {
  it('is read as the schema says, and a string field is left alone', async () => {
    expect(await toolWith(schema).parse({ days: '3', filter: '{"a":1}', note: '{"b":2}' })).toEqual({
      days: 3,
      filter: { a: 1 },
      note: '{"b":2}',
    });
  });

  it.each(['', 'three', '0x10', '0'])('is refused by field when it is %p', async (days) => {
    expect(await toolWith(schema).refusal({ days, filter: { a: 1 }, note: '' })).toContain('days:');
  });
});

describe('a DTO', () => {
  enum Speed {
    Slow = 'slow',
    Fast = 'fast',
  }
  class Line {
    @IsInt() @Min(1) qty: number;
  }
  class Order {
    @IsArray() @ValidateNested({ each: true }) @Type(() => Line) lines: Line[];
    @IsEnum(Speed) speed: Speed;
    @IsOptional() @IsString({ each: true }) notes?: string[];
    @IsOptional() @IsDate() due?: Date;
  }

  it('is listed with its nested classes, arrays, enums and optional fields', () => {
    expect(toolWith(Order).listed).toEqual({
      type: 'object',
      required: ['lines', 'speed'],
      properties: {
        lines: {
          type: 'array',
          items: { type: 'object', required: ['qty'], properties: { qty: { type: 'integer', minimum: 1 } } },
        },
        speed: { type: 'string', enum: ['slow', 'fast'] },
        notes: { type: 'array', items: { type: 'string' } },
        due: { type: 'string', format: 'date-time' },
      },
    });
  });

  it('gives the tool an instance, without unknown fields', async () => {
    const order = await toolWith(Order).parse({
      lines: [{ qty: '2' }],
      speed: 'fast',
      due: '2026-01-01',
      admin: true,
    });
    expect(order.lines[0]).toBeInstanceOf(Line);
    expect(order).toEqual({ lines: [{ qty: 2 }], speed: 'fast', due: new Date('2026-01-01') });
  });

  it('names the field and the rule', async () => {
    expect(await toolWith(Order).refusal({ lines: [{ qty: 0 }], speed: 'fast' })).toContain(
      'lines.0.qty: qty must not be less than 1',
    );
  });
});
