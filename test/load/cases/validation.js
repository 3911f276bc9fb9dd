// Arguments, results and URIs that are huge, or that are small and lead a validator down many paths.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { ValidationPipe } from '@nestjs/common';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { Type } from 'class-transformer';
import { IsInt, IsOptional, IsString, ValidateNested } from 'class-validator';
import { defineTool, EnableTool, ResourceTemplate, Tool } from 'nestjs-mcp-tools';
import * as v from 'valibot';
import { z } from 'zod';
import { ask, call, times } from '../support/client.js';
import { serveApp } from '../support/programs.js';

const MAX_REFUSAL_BYTES = 12_000;

class Line {}
IsString()(Line.prototype, 'sku');
IsInt()(Line.prototype, 'qty');
class Order {}
for (const decorate of [IsOptional(), ValidateNested({ each: true }), Type(() => Line)])
  decorate(Order.prototype, 'lines');

const jsonOrder = {
  type: 'object',
  properties: {
    lines: {
      type: 'array',
      items: {
        type: 'object',
        properties: { sku: { type: 'string' }, qty: { type: 'integer' } },
        required: ['sku', 'qty'],
      },
    },
    grid: { type: 'array', items: { type: 'array', items: { type: 'number' } } },
    stock: { type: 'object', additionalProperties: { type: 'number' } },
    numbers: { type: 'array', items: { type: 'number' } },
    distinct: { type: 'array', uniqueItems: true },
  },
};
const zodOrder = z
  .object({
    lines: z.array(z.object({ sku: z.string(), qty: z.int() })),
    grid: z.array(z.array(z.number())),
    stock: z.record(z.string(), z.number()),
    numbers: z.array(z.number()),
  })
  .partial();
const valibotOrder = v.object({ lines: v.array(v.object({ sku: v.string(), qty: v.number() })) });

// The tag comes last, so a validator meets it only after it has been through the levels below.
const OPERATORS = ['all', 'any', 'none'];
const jsonFilter = {
  type: 'object',
  properties: { filter: { $ref: '#/$defs/Filter' } },
  $defs: {
    Filter: {
      oneOf: [
        ...OPERATORS.map((kind) => ({
          type: 'object',
          properties: { of: { type: 'array', items: { $ref: '#/$defs/Filter' } }, kind: { const: kind } },
          required: ['of', 'kind'],
        })),
        { type: 'object', properties: { is: { type: 'number' } }, required: ['is'] },
      ],
    },
  },
};
const Filter = z.lazy(() =>
  z.union([
    ...OPERATORS.map((kind) => z.object({ of: z.array(Filter), kind: z.literal(kind) })),
    z.object({ is: z.number() }),
  ]),
);
const nested = (leaf) => ({
  filter: times(28, String).reduce((inner) => ({ of: [inner], kind: 'none' }), leaf),
});

const validLines = (count) => times(count, (qty) => ({ sku: 'a', qty }));
const emptyLines = (count) => times(count, () => ({}));

class Shop {
  piped() {
    return 'ok';
  }
  report() {
    return 'ok';
  }
}
const decorate = (name, decorator) =>
  decorator(Shop.prototype, name, Object.getOwnPropertyDescriptor(Shop.prototype, name));
Reflect.defineMetadata('design:paramtypes', [Order], Shop.prototype, 'piped');
decorate('piped', Tool({ name: 'piped', description: 'Takes a DTO' }));
decorate('report', ResourceTemplate({ uriTemplate: 'report://{year}-{month}-{day}-{part}/text' }));
EnableTool()(Shop);

export const programs = {
  shop() {
    const inputs = { 'JSON Schema': jsonOrder, Zod: zodOrder, DTO: Order };
    const named = (kind) => kind.replace(' Schema', '');
    const execute = () => 'ok';
    const tools = [
      ...Object.entries(inputs).flatMap(([kind, schema]) => [
        defineTool({ name: named(kind), inputSchema: schema, execute }),
        defineTool({
          name: `${named(kind)}_result`,
          outputSchema: schema,
          execute: () => ({ lines: Array(300_000).fill({}) }),
        }),
      ]),
      defineTool({ name: 'Valibot', inputSchema: toStandardJsonSchema(valibotOrder), execute }),
      defineTool({ name: 'JSON_filter', inputSchema: jsonFilter, execute }),
      defineTool({ name: 'Zod_filter', inputSchema: z.object({ filter: Filter }), execute }),
    ];
    return serveApp(
      { tools },
      {
        providers: [Shop],
        configure: (app) => app.useGlobalPipes(new ValidationPipe()),
      },
    );
  },
};

/** Builds the arguments before the clock starts, and gives what `lab.measure` does. */
async function measureCall(lab, tool, args) {
  const app = await lab.start('shop');
  return lab.measure(app, () => call(app, tool, args));
}

const refused = (tool, makeArgs, problem) => async (lab) => {
  const { value } = await measureCall(lab, tool, makeArgs());
  assert.match(value.text, problem);
  assert.ok(value.bytes < MAX_REFUSAL_BYTES, `The refusal has ${value.bytes} bytes.`);
};
const served = (tool, makeArgs) => async (lab) => {
  assert.equal((await measureCall(lab, tool, makeArgs())).value.text, 'ok');
};
const manyKeys = (value) => Object.fromEntries(times(100_000, (index) => [`k${index}`, value]));

const KINDS = { 'JSON Schema': 'JSON', Zod: 'Zod', DTO: 'DTO' };
const forKinds = (kinds, make) =>
  Object.fromEntries(
    kinds.flatMap((kind) =>
      Object.entries(make(KINDS[kind])).map(([name, run]) => [`${name}, ${kind}`, run]),
    ),
  );

export const cases = {
  ...forKinds(Object.keys(KINDS), (tool) => ({
    '1,000,000 invalid items': refused(
      tool,
      () => ({ lines: emptyLines(1e6) }),
      /lines\.0\.sku.*lines\.1\.sku/,
    ),
    '100,000 valid items': served(tool, () => ({ lines: validLines(1e5) })),
    '300,000 invalid items in a result': refused(`${tool}_result`, () => ({}), /reference/i),
  })),
  ...forKinds(['JSON Schema', 'Zod'], (tool) => ({
    '1,000 arrays of 500 invalid items': refused(
      tool,
      () => ({ grid: times(1000, () => Array(500).fill(null)) }),
      /grid\.0\.0/,
    ),
    '100,000 invalid keys': refused(tool, () => ({ stock: manyKeys(null) }), /stock\.k0/),
    '1,000,000 texts in a number array': refused(
      tool,
      () => ({ numbers: Array(1e6).fill('x') }),
      /numbers\.0/,
    ),
    async 'A recursive union 28 levels deep'(lab) {
      const app = await lab.start('shop');
      const { value } = await lab.measure(app, async () => [
        await call(app, `${tool}_filter`, nested({ is: '1' })),
        await call(app, `${tool}_filter`, nested({ is: 'one' })),
      ]);
      assert.equal(value[0].text, 'ok');
      assert.match(value[1].text, /invalid arguments: filter\.of\.0/);
      assert.ok(value[1].bytes < MAX_REFUSAL_BYTES);
    },
  })),
  '1,000,000 invalid items, Valibot': refused('Valibot', () => ({ lines: emptyLines(1e6) }), /lines\.0\.sku/),
  '100,000 unknown keys, DTO': refused('DTO', () => manyKeys(1), /too many keys/),
  '300,000 invalid items after 1,000 valid ones, DTO': refused(
    'DTO',
    () => ({ lines: [...validLines(1000), ...emptyLines(300_000)] }),
    /lines\.1000\.sku/,
  ),
  '1,000,000 invalid items before a ValidationPipe': refused(
    'piped',
    () => ({ lines: emptyLines(1e6) }),
    /lines\.0\.sku/,
  ),
  '20,000 objects under uniqueItems': served('JSON', () => ({ distinct: validLines(20_000) })),
  async 'A URI of 8,000 characters that almost fits a template'(lab) {
    const app = await lab.start('shop');
    const read = (uri) => ask(app, 'resources/read', { uri });
    const { value } = await lab.measure(app, async () => [
      await read(`report://${'1-'.repeat(4000)}/html`),
      await read(`report://${'1-'.repeat(4000)}1/text`),
    ]);
    assert.match(value[0].error.message, /not found|no resource/i);
    assert.equal(value[1].result.contents[0].text, 'ok');
  },
};

const grown = (tool, makeLines, answer) => async (lab, scale) => {
  const app = await lab.start('shop');
  const args = { lines: makeLines(10_000 * scale) };
  const { value } = await lab.measure(app, () => call(app, tool, args));
  assert.match(value.text, answer);
};

export const growth = forKinds(Object.keys(KINDS), (tool) => ({
  '10,000 valid items': grown(tool, validLines, /^ok$/),
  '10,000 invalid items': grown(tool, emptyLines, /invalid arguments/),
}));
