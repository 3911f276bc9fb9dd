import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { Exclude, Expose, Transform, Type } from 'class-transformer';
import {
  IsArray,
  IsBoolean,
  IsDate,
  IsEnum,
  IsInt,
  IsOptional,
  IsString,
  Min,
  ValidateNested,
} from 'class-validator';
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

  it('reads a date or a number beside fixed words', async () => {
    const tool = toolWith(
      z.object({ at: z.date().or(z.literal('now')), top: z.number().or(z.enum(['all', '1'])) }),
    );
    expect(await tool.parse({ at: '2030-01-01', top: '3' })).toEqual({ at: new Date('2030-01-01'), top: 3 });
    expect(await tool.parse({ at: 'now', top: '1' })).toEqual({ at: 'now', top: '1' });
  });

  it('lists an output that is no stricter than what it passes', async () => {
    const outputSchema = z.object({
      page: z.url(),
      price: z.number().multipleOf(0.01),
      code: z.string().regex(/^abc$/i),
      note: z.string().or(z.undefined()),
    });
    const value = { page: 'https://example.com/Köln', price: 19.99, code: 'ABC', note: undefined };
    const tool = defineTool({ name: 't', outputSchema, execute: () => value });
    const check = new AjvJsonSchemaValidator().getValidator(tool.outputSchema);
    expect(check((await tool.execute()).structuredContent).errorMessage).toBeUndefined();
    expect(check({ ...value, price: '1' }).valid).toBe(false);
  });

  it('reads a field of a tagged union by its own branch', async () => {
    const tool = toolWith(
      z.discriminatedUnion('op', [
        z.object({ op: z.literal('after'), value: z.date() }),
        z.object({ op: z.literal('is'), value: z.string() }),
      ]),
    );
    expect((await tool.parse({ op: 'after', value: '2026-01-02' })).value).toEqual(new Date('2026-01-02'));
    expect((await tool.parse({ op: 'is', value: '2026-01-02' })).value).toBe('2026-01-02');
    expect(await tool.refusal({ op: 'after', value: '2026-01-02T03:04' })).toContain('a time with its zone');
  });

  it('promises no output that JSON may lack', () => {
    const withOutput = (outputSchema) => defineTool({ name: 't', outputSchema, execute() {} }).outputSchema;
    expect(withOutput(z.object({ id: z.number(), extra: z.unknown() })).required).toEqual(['id']);
    expect(() => withOutput(z.object({}).optional())).toThrow('Use .nullable()');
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

  class Account {
    @Expose({ name: 'user_id' }) @IsInt() userId: number;
    @Transform(({ value }) => value / 100, { toPlainOnly: true }) @IsInt() balance: number;
    @Exclude({ toPlainOnly: true }) @IsString() password: string;
  }

  it('is listed, read and refused under the names of @Expose', async () => {
    const tool = toolWith(Account);
    expect(tool.listed.required).toEqual(['user_id', 'balance', 'password']);
    expect(await tool.parse({ user_id: 1, balance: 2, password: 'p' })).toMatchObject({ userId: 1 });
    expect(await tool.refusal({ balance: 2, password: 'p' })).toContain('user_id:');
  });

  it.each([
    ['an instance', Object.assign(new Account(), { userId: 1, balance: 1999, password: 'p', other: 1 })],
    ['what an interceptor has serialized', { user_id: 1, balance: 19.99, password: 'p', other: 1 }],
  ])('gives %s as output in the listed form, transformed once', async (_kind, value) => {
    const tool = defineTool({ name: 't', outputSchema: Account, execute: () => value });
    expect(Object.keys(tool.outputSchema.properties)).toEqual(['user_id', 'balance']);
    expect((await tool.execute()).structuredContent).toEqual({ user_id: 1, balance: 19.99 });
  });

  it('names the field and the rule', async () => {
    expect(await toolWith(Order).refusal({ lines: [{ qty: 0 }], speed: 'fast' })).toContain(
      'lines.0.qty: qty must not be less than 1',
    );
  });
});

describe('a DTO written for a route', () => {
  it('gets text as it was sent where its own transform reads it', async () => {
    class Query {
      @Transform(({ value }) => value === 'true') @IsBoolean() active: boolean;
    }
    expect(await toolWith(Query).parse({ active: 'true' })).toEqual({ active: true });
  });

  it('lists and keeps the fields of its subtypes, and the entries of a Map', async () => {
    class Card {
      @IsString() number: string;
    }
    class Bank {
      @IsString() iban: string;
    }
    const subTypes = [
      { name: 'card', value: Card },
      { name: 'bank', value: Bank },
    ];
    class Order {
      @ValidateNested() @Type(() => Object, { discriminator: { property: 'kind', subTypes } }) pay:
        Card | Bank;
      @ValidateNested({ each: true }) @Type(() => Bank) refunds: Map<string, Bank>;
    }
    const order = { pay: { kind: 'bank', iban: 'NO1' }, refunds: { ann: { iban: 'NO2' } } };
    const tool = toolWith(Order);
    expect(Object.keys(tool.listed.properties.pay.properties)).toEqual(['number', 'iban', 'kind']);
    expect((await tool.parse(order)).refunds.get('ann')).toEqual({ iban: 'NO2' });
    expect(await tool.refusal({ ...order, pay: { kind: 'card' } })).toContain('pay.number');

    const execute = () => ({ ...order, pay: { ...order.pay, secret: 1 } });
    expect(
      (await defineTool({ name: 't', outputSchema: Order, execute }).execute()).structuredContent,
    ).toEqual(order);
  });
});

it('a JSON Schema takes a price as a multiple of a cent', async () => {
  const tool = toolWith({
    type: 'object',
    properties: { price: { multipleOf: 0.01 }, size: { multipleOf: 2 ** 20 } },
  });
  for (const price of [0, 19.99, 12_345_678.91]) expect(await tool.parse({ price })).toEqual({ price });
  expect(await tool.refusal({ price: 19.995, size: 1 })).toMatch(
    /price: must be multiple of 0.01.*size: must/s,
  );
});
