import { jest } from '@jest/globals';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { Transform, Type } from 'class-transformer';
import {
  IsInt,
  IsObject,
  IsOptional,
  IsString,
  Validate,
  ValidateNested,
  ValidatorConstraint,
} from 'class-validator';
import fc from 'fast-check';
import { defineTool } from 'nestjs-mcp-tools';
import * as v from 'valibot';
import { z } from 'zod';
import { parseJson } from '../../lib/support/json.js';
import { failureOf } from '../support/waiting.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function toolWith(inputSchema) {
  let seen;
  const tool = defineTool({ name: 't', inputSchema, execute: (input) => void (seen = input) });
  return {
    parse: (args) => tool.execute(args).then(() => seen),
    accepts: (args) =>
      tool.execute(args).then(
        () => true,
        (error) => (expect(error.code).toBe('INVALID_ARGUMENTS'), false),
      ),
    refusal: async (args) => {
      const { code, message } = await failureOf(tool.execute(args));
      expect(code).toBe('INVALID_ARGUMENTS');
      return message;
    },
  };
}

let checks = 0;
const counted = () => ++checks > 0;
beforeEach(() => (checks = 0));

@ValidatorConstraint()
class Counted {
  validate = counted;
}
class Line {
  @Validate(Counted) @IsString() sku: string;
  @IsInt() qty: number;
}
class Order {
  @ValidateNested({ each: true }) @Type(() => Line) lines: Line[];
}
const line = { type: 'object', properties: { sku: { type: 'string' }, qty: { type: 'integer' } } };
const orders = {
  Zod: z.object({ lines: z.array(z.object({ sku: z.string().refine(counted), qty: z.int() })) }),
  'a DTO': Order,
  Valibot: toStandardJsonSchema(v.object({ lines: v.array(v.object({ sku: v.string(), qty: v.number() })) })),
  'JSON Schema': { properties: { lines: { type: 'array', items: { ...line, required: ['sku', 'qty'] } } } },
};
const valid = (count) => times(count, (qty) => ({ sku: 'a', qty }));

describe.each(Object.entries(orders))('a list checked by %s', (kind, schema) => {
  it('has all its problems named while it is small', async () => {
    expect(await toolWith(schema).refusal({ lines: [{}, {}] })).toMatch(/0\.sku.*0\.qty.*1\.sku.*1\.qty/);
  });

  it.each([0, 3000])('has its first problems named after %d valid items', async (start) => {
    const message = await toolWith(schema).refusal({
      lines: [...valid(start), ...times(150_000, () => ({}))],
    });
    expect(message).toContain(`arguments: lines.${start}.sku`);
    expect(message).toContain(`lines.${start + 1}.qty`);
    expect(message).toMatch(/and many more$/);
    expect(checks).toBeLessThan(start + 2000);
  });

  it('is refused for its last item alone', async () => {
    const message = await toolWith(schema).refusal({ lines: [...valid(3000), { sku: 'a', qty: 'x' }] });
    expect(message).toMatch(/arguments: lines\.3000\.qty: [^;]*$/);
  });

  it('is served when it is large and valid, with each check run once', async () => {
    expect(await toolWith(schema).parse({ lines: valid(3000) })).toEqual({ lines: valid(3000) });
    expect(checks).toBe(['Zod', 'a DTO'].includes(kind) ? 3000 : 0);
  });
});

describe('a large value for Zod', () => {
  const padding = times(2000, () => 0);
  const Tree = z.object({
    id: z.number().min(0),
    get kids() {
      return z.array(Tree).optional();
    },
  });
  const Nested = z.lazy(() => z.union([z.null(), z.array(Nested)]));

  it.each([
    ['a union', z.union([z.array(z.null()), z.array(z.boolean())]), [times(500, () => true), [true, null]]],
    ['a catch', z.array(z.null()).catch([]), [times(500, () => true)]],
    ['a default', z.object({ a: z.array(z.null()).default(() => []) }), [{}, { a: 1 }]],
    ['a record', z.record(z.string().max(1), z.null()), [{ a: null }, { ab: null }]],
    ['a tuple', z.tuple([z.null()], z.boolean()), [[null, true], [true]]],
    ['a strict object', z.strictObject({ a: z.null().optional() }), [{}, { b: 1 }]],
    ['an intersection', z.object({ a: z.null() }).and(z.object({ b: z.null() })), [{ a: null, b: null }, {}]],
    [
      'a pipe',
      z
        .array(z.null())
        .transform((list) => list.length)
        .pipe(z.number().max(1)),
      [[], [null, null]],
    ],
    ['an async check', z.array(z.boolean().refine(async (flag) => flag)), [[true], times(500, () => false)]],
    [
      'a getter',
      Tree,
      [
        { id: 1, kids: [{ id: 2 }] },
        { id: 1, kids: [{ id: -1 }] },
      ],
    ],
    ['a lazy union', Nested.refine((value) => value !== null), [[[null]], [[true]], null]],
    [
      'a tagged union',
      z.discriminatedUnion('is', [z.object({ is: z.literal('a') }), z.object({ is: z.literal('b') })]),
      [{ is: 'b', more: 1 }, { is: 'c' }],
    ],
  ])('gets the verdict and value that Zod gives, for %s', async (_kind, field, values) => {
    const schema = z.object({ field, padding: z.unknown() });
    const tool = toolWith(schema);
    for (const value of values) {
      const args = { field: value, padding };
      const { success, data } = await schema.safeParseAsync(args);
      if (success) expect(await tool.parse(args)).toEqual(data);
      else expect(await tool.refusal(args)).toContain('field');
    }
  });

  it('stops at failed checks too, and gives no unchecked item to a refinement', async () => {
    const refinement = jest.fn(() => true);
    const tool = toolWith(
      z.object({ list: z.array(z.number().refine(() => !counted())).refine(refinement) }),
    );
    expect(await tool.refusal({ list: times(200_000, () => 1) })).toContain('list.0');
    expect(checks).toBeLessThan(200);
    expect(refinement).not.toHaveBeenCalled();
  });

  it('counts the problems inside failed unions', async () => {
    const List = z.lazy(() =>
      z.union([z.boolean().refine(() => !counted(), { abort: true }), z.array(List)]),
    );
    const list = times(50, () => times(50, () => times(50, () => true)));
    await toolWith(z.object({ list: List })).refusal({ list });
    expect(checks).toBeLessThan(500);
  });
});

describe('a large value for a DTO', () => {
  it('stops at rules that are not listed, and at items that are no DTO', async () => {
    @ValidatorConstraint()
    class Never {
      validate = () => !counted();
    }
    class Item {
      @Validate(Never) id: unknown;
    }
    class List {
      @ValidateNested({ each: true }) @Type(() => Item) items: Item[];
    }
    const tool = toolWith(List);
    expect(await tool.refusal({ items: times(5000, (id) => ({ id })) })).toContain('items.0.id');
    expect(checks).toBeLessThan(200);
    expect(await tool.refusal({ items: times(5000, () => null) })).toContain('items.0');
  });

  it('waits for async rules', async () => {
    @ValidatorConstraint()
    class Slow {
      validate = async (id) => id !== 2500;
    }
    class Item {
      @Validate(Slow) id: unknown;
    }
    class List {
      @ValidateNested({ each: true }) @Type(() => Item) items: Item[];
    }
    expect(await toolWith(List).refusal({ items: times(3000, (id) => ({ id })) })).toContain('items.2500.id');
  });

  it('is served where the DTO takes more than it lists', async () => {
    class Item {
      @IsOptional() @IsInt() size?: unknown;
      @Transform(({ value }) => String(value)) @IsString() code: string;
    }
    class List {
      @ValidateNested({ each: true }) @Type(() => Item) items: Item[];
    }
    const { items } = await toolWith(List).parse({ items: times(2000, (code) => ({ size: null, code })) });
    expect(items.at(-1)).toEqual({ size: null, code: '1999' });
  });

  it('may have many keys only in a Map', async () => {
    class Stock {
      @IsOptional() @IsObject() loose?: object;
      @IsOptional() @ValidateNested({ each: true }) @Type(() => Line) lines?: Map<string, Line>;
    }
    const many = Object.fromEntries(valid(10_001).map((item) => [`k${item.qty}`, item]));
    expect(await toolWith(Stock).refusal({ loose: many })).toContain('too many keys');
    expect((await toolWith(Stock).parse({ lines: many })).lines.size).toBe(10_001);
  });
});

it('a large result of class instances is served by another Standard Schema', async () => {
  class Row {
    get id() {
      return 1;
    }
  }
  const outputSchema = toStandardJsonSchema(v.object({ rows: v.array(v.object({ id: v.number() })) }));
  const tool = defineTool({
    name: 't',
    outputSchema,
    execute: () => ({ rows: times(2000, () => new Row()) }),
  });
  expect((await tool.execute()).structuredContent.rows).toHaveLength(2000);
});

describe('a JSON Schema', () => {
  const node = { $ref: '#/$defs/a%20node' };
  const branch = (kind, more = {}) => ({
    type: 'object',
    properties: { of: { type: 'array', items: node }, kind: { const: kind } },
    required: ['kind'],
    ...more,
  });
  const recursive = (keyword, more?) => ({
    properties: { tree: node, again: { $ref: '#' } },
    $defs: { 'a node': { [keyword]: [branch('a', more), branch('b', more), { type: 'null' }] } },
  });

  it.each([
    ['oneOf', {}],
    ['anyOf', {}],
    ['oneOf', { unevaluatedProperties: false }],
  ])('gives the verdicts of plain Ajv for a recursive %s with %j', async (keyword, more) => {
    const schema = recursive(keyword, more);
    const plain = new Ajv2020({ strict: false }).compile(schema);
    const tool = toolWith(schema);
    const { tree } = fc.letrec((tie) => ({
      tree: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(null, null, null, true),
        fc.record({ of: fc.array(tie('tree'), { maxLength: 2 }), kind: fc.constantFrom('a', 'b', 'b', 'c') }),
      ),
    }));
    await fc.assert(
      fc.asyncProperty(fc.record({ tree, again: fc.record({ tree }) }), async (args) => {
        expect(await tool.accepts(args)).toBe(plain(args));
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  it('checks a deep union whose tags come last, and remembers nothing between calls', async () => {
    const tool = toolWith(recursive('oneOf'));
    const leaf = { of: [{ kind: 'a' }], kind: 'a' };
    const tree = times(28, String).reduce((inner) => ({ of: [inner], kind: 'b' }), leaf);
    expect(await tool.accepts({ tree })).toBe(true);
    leaf.kind = 'c';
    expect(await tool.refusal({ tree })).toContain('tree.of.0');
  });

  it('refuses a reference to nothing at once', () => {
    expect(() => toolWith({ properties: { a: { $ref: '#/$defs/gone' } } })).toThrow(
      'not a usable JSON Schema',
    );
  });

  it('finds equal items whatever the order of their keys', async () => {
    const tool = toolWith({ properties: { list: { uniqueItems: true } } });
    expect(await tool.accepts({ list: [1, '1', [1], ['1'], { a: 1 }, null, 'null', [], {}] })).toBe(true);
    expect(await tool.refusal({ list: [{ a: 1, b: 2 }, 0, { b: 2, a: 1 }] })).toContain(
      'list: must NOT have duplicate items (items ## 0 and 2 are identical)',
    );
  });

  it('echoes neither a huge key nor a huge enum', async () => {
    const tool = toolWith({ additionalProperties: { enum: times(5000, (index) => `choice ${index}`) } });
    const message = await tool.refusal({ ['k'.repeat(100_000)]: 1 });
    expect(message).toContain('…: must be equal to one of the allowed values: ["choice 0"');
    expect(message.length).toBeLessThan(600);
  });
});

describe('text where JSON is wanted', () => {
  afterEach(() => jest.restoreAllMocks());

  it.each(['x', '{"x}'])('costs no thrown error for each %p', async (text) => {
    const tool = toolWith(z.object({ list: z.array(z.object({})) }));
    const parse = jest.spyOn(JSON, 'parse');
    await tool.refusal({ list: times(5000, () => text) });
    expect(parse.mock.results.filter(({ type }) => type === 'throw').length).toBeLessThanOrEqual(100);
  });

  it('is not followed deeper than the stack', async () => {
    const List = z.lazy(() => z.array(List));
    await toolWith(z.object({ list: List })).refusal({ list: '['.repeat(20_000) + ']'.repeat(20_000) });
  });

  it('is read as JSON.parse reads it', () => {
    const piece = fc.oneof(fc.json({ maxDepth: 2 }), fc.constantFrom(...' \n\t\uFEFF[]{}",:-+.e01x'));
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 4 }), (pieces) => {
        const text = pieces.join('');
        let expected;
        try {
          expected = JSON.parse(text);
        } catch {
          expected = undefined;
        }
        expect(parseJson(text)).toEqual(expected);
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});
