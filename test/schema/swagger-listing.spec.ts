import { Controller, Get } from '@nestjs/common';
import {
  ApiBody,
  ApiHideProperty,
  ApiProperty,
  ApiQuery,
  DocumentBuilder,
  getSchemaPath,
  PartialType,
  SwaggerModule,
} from '@nestjs/swagger';
import { Test } from '@nestjs/testing';
import { Exclude, Expose, Type } from 'class-transformer';
import { IsNumberString, IsOptional, IsPhoneNumber, IsString, ValidateNested } from 'class-validator';
import { z } from 'zod';
import { listedType } from '../../lib/schema/dto/class-schema.js';
import * as dtos from '../fixtures/documented-dtos.js';
import { compileStrictly } from '../fixtures/strict-schema.js';
import { afterTest } from '../support/cleanup.js';

const { Card, Folder, Level, Member, MemberChanges, Plan, Team, Transfer } = dtos;
const CLASSES = Object.values(dtos).filter((value) => typeof value === 'function');
const SHARED_KEYWORDS =
  'description default pattern minLength maxLength minItems uniqueItems deprecated'.split(' ');

function listed(type, options?) {
  const listing = listedType(type, options);
  compileStrictly(listing.json);
  return listing;
}

async function swaggerComponents() {
  @Controller()
  class Empty {
    @Get() get() {}
  }
  const app = (await Test.createTestingModule({ controllers: [Empty] }).compile()).createNestApplication();
  afterTest(() => app.close());
  const config = new DocumentBuilder().build();
  return SwaggerModule.createDocument(app, config, { extraModels: CLASSES }).components.schemas;
}

describe("a route's DTO, beside Swagger's own document", () => {
  function expectAlike(theirs, ours, { components, root }, path) {
    const { $ref = theirs.allOf?.[0].$ref, allOf: _wrapped, ...beside } = theirs;
    const wanted = { ...($ref && components[$ref.split('/').at(-1)]), ...beside };
    const takesNull = ours.anyOf?.at(-1).type === 'null' || [ours.type].flat().includes('null');
    let given = takesNull && ours.anyOf ? { ...ours.anyOf[0], ...ours } : ours;
    if (given.$ref) given = { ...root.$defs[given.$ref.split('/').at(-1)], ...given };

    const facts = (schema) => ({
      path,
      ...Object.fromEntries(SHARED_KEYWORDS.flatMap((key) => (key in wanted ? [[key, schema[key]]] : []))),
    });
    expect(facts(given)).toEqual(facts(wanted));
    expect([path, takesNull]).toEqual([path, wanted.nullable === true]);
    expect([path, given.enum?.filter((value) => value !== null)]).toEqual([path, wanted.enum]);
    if ('example' in wanted) expect(given.examples).toEqual([wanted.example]);
    // Swagger says `object` for a union, where a rule knows better.
    const isGuess = wanted.type === 'object' && Object.keys(wanted).length === 1;
    if (wanted.type && !isGuess) expect([path, [given.type].flat()[0]]).toEqual([path, wanted.type]);
    if (path.split('.').length > 4) return;

    const compare = (a, b, step) => expectAlike(a, b, { components, root }, `${path}.${step}`);
    if (wanted.items) compare(wanted.items, given.items, 'items');
    if (wanted.additionalProperties) compare(wanted.additionalProperties, given.additionalProperties, '*');
    wanted.oneOf?.forEach((branch, index) => compare(branch, given.anyOf[index], index));
    if (!wanted.properties) return;
    expect([path, Object.keys(given.properties).sort()]).toEqual([
      path,
      Object.keys(wanted.properties).sort(),
    ]);
    expect([path, given.required?.toSorted()]).toEqual([path, wanted.required?.toSorted()]);
    for (const [name, field] of Object.entries(wanted.properties))
      compare(field, given.properties[name], name);
  }

  it('has the same fields, types and required ones, before and after that document is built', async () => {
    // Mapped types do not inherit `@ApiExtraModels`.
    const list = (type) => listed(type, { extraModels: [Card, Transfer] });
    const before = CLASSES.map(list);
    const components = await swaggerComponents();
    // Swagger leaves a field with `selfRequired` required in a `PartialType`.
    delete components.MemberChanges.required;
    for (const [index, type] of CLASSES.entries()) {
      const { json, untyped } = before[index];
      expectAlike(components[type.name], json, { components, root: json }, type.name);
      expect(untyped).toEqual([]);
      // A subclass, since a class is read only once. One of a recursive class has other references.
      if (type !== Folder) expect(list(class extends type {}).json).toEqual(json);
    }
  });

  it('is JSON Schema where Swagger writes OpenAPI', () => {
    expect(listed(Member).json.properties).toMatchObject({
      age: { type: 'integer', exclusiveMinimum: 0, maximum: 150 },
      born: { type: ['string', 'null'], format: 'date' },
      nextPlan: { enum: ['free', 'paid', null] },
      active: { examples: [true] },
      joined: { type: 'string', format: 'date-time' },
      tags: { uniqueItems: true, items: { type: 'string', maxLength: 9 } },
    });
    expect(listed(MemberChanges).json.required).toBeUndefined();
  });
});

describe("a route's DTO", () => {
  it('has every field that is known, less the hidden ones, and names those without a type', () => {
    class Dto {
      @IsPhoneNumber() phone: string | null;
      @Type(() => Team) teams: Team[];
      @ApiProperty({ type: Number, minimum: 1 }) @IsNumberString() count: string;
      @ApiProperty({ required: false }) @IsString() note: string;
      @ApiProperty({ example: 'x' }) sampled: string | null;
      @Expose({ name: 'user_id', groups: ['admin'] }) @IsOptional() userId: number;
      @ApiProperty() unknown: string | null;
      @ValidateNested({ each: true }) unknownItems: object[];
      @ApiProperty({ readOnly: true }) @IsString() id: string;
      @ApiHideProperty() @IsString() hidden: string;
      @Exclude() @ApiProperty() excluded: string;
    }
    const { json, untyped } = listed(Dto);
    expect(json.properties).toEqual({
      phone: { type: 'string' },
      teams: { type: 'array', items: listed(Team).json },
      count: { type: 'string' },
      note: { type: 'string' },
      sampled: { type: 'string', examples: ['x'] },
      user_id: { type: 'number' },
      unknown: {},
      unknownItems: { type: 'array', items: {} },
    });
    expect(json.required.toSorted()).toEqual(['count', 'phone', 'sampled', 'unknown', 'unknownItems']);
    expect(untyped.toSorted()).toEqual(['unknown', 'unknownItems']);
  });

  it('is an object at the root if it contains itself, has no fields, or cannot be made', () => {
    expect(listed(Folder).json).toMatchObject({ type: 'object', properties: { name: { type: 'string' } } });
    expect(listed(class {})).toEqual({ json: { type: 'object', properties: {} }, untyped: [''] });
    class Fussy {
      @ApiProperty({ type: () => JSON.parse('') }) part: unknown;
      constructor() {
        throw new Error('needs arguments');
      }
    }
    expect(listed(Fussy).untyped).toEqual(['part']);
  });

  it('keeps two recursive classes of one name apart', () => {
    const nodeOf = (type) => {
      class Node {
        @ApiProperty({ type }) value: unknown;
        @ApiProperty({ type: () => Node, required: false }) next: unknown;
      }
      return Node;
    };
    class Both {
      @ApiProperty({ type: nodeOf(String) }) words: unknown;
      @ApiProperty({ type: nodeOf(Number) }) numbers: unknown;
    }
    const check = compileStrictly(listed(Both).json);
    const chain = (value, next) => ({ value, next: { value: next } });
    expect(check({ words: chain('a', 'b'), numbers: chain(1, 2) })).toBe(true);
    expect(check({ words: chain('a', 2), numbers: chain(1, 2) })).toBe(false);
  });

  it('does not double with each level when each of many classes uses the next one twice', () => {
    let type = Team;
    for (let level = 0; level < 40; level++) {
      class Pair {
        @ApiProperty({ type }) left: unknown;
        @ApiProperty({ type }) right: unknown;
      }
      type = Pair;
    }
    expect(JSON.stringify(listedType(type).json).length).toBeLessThan(1_000_000);
  });

  it('may be a class of nestjs-zod, alone or in an array', () => {
    const schema = z.object({
      id: z.number(),
      get next() {
        return schema.optional();
      },
    });
    class ZodDto {
      static isZodDto = true;
      static schema = schema;
    }
    expect(listed(ZodDto).json).toMatchObject({ type: 'object', required: ['id'] });
    const check = compileStrictly(listed(Array, { type: [ZodDto] }).json);
    expect([check([{ id: 1, next: { id: 2 } }]), check([{ id: 1, next: {} }])]).toEqual([true, false]);
  });
});

describe("a route's parameter", () => {
  function stored(decorator) {
    const descriptor = { value() {} };
    decorator({}, 'method', descriptor);
    return Reflect.getMetadata('swagger/apiParameters', descriptor.value)[0];
  }
  const query = (options) => stored(ApiQuery({ name: 'q', ...options }));
  const body = (options) => stored(ApiBody(options));
  const plans = { type: 'string', enum: ['free', 'paid'] };
  const card = listedType(Card).json;
  const arrayOf = (items) => ({ type: 'array', items });

  it.each([
    ['a date', Date, {}, { type: 'string', format: 'date-time' }],
    [
      'a pipe with a default',
      Number,
      { type: 'integer', default: 1, required: false },
      { type: 'integer', default: 1 },
    ],
    ["a pipe's numeric enum", Number, { enum: Level }, { type: 'number', enum: [0, 1] }],
    ['an enum', Object, query({ enum: Plan }), plans],
    ['an array of an enum', Array, query({ enum: Plan, isArray: true }), arrayOf(plans)],
    [
      'an enum under a pipe',
      Number,
      { ...query({ enum: Level }), type: 'integer' },
      { type: 'integer', enum: [0, 1] },
    ],
    ['bounds', Number, query({ minimum: 1, example: 2 }), { type: 'number', minimum: 1, examples: [2] }],
    ['a class in brackets', Array, body({ type: [Card] }), arrayOf(card)],
    ['a lazy class', Object, body({ type: () => Card, description: 'd' }), { ...card, description: 'd' }],
    ['text in place of a class', Card, query({ type: String }), { type: 'string' }],
    ['a reference', Card, body({ schema: { $ref: getSchemaPath(Card) } }), card],
    [
      'a schema',
      Object,
      body({ schema: arrayOf({ type: 'number', nullable: true }) }),
      arrayOf({ type: ['number', 'null'] }),
    ],
    [
      'one or many',
      Object,
      query({ schema: { oneOf: [plans, arrayOf(plans)] } }),
      { anyOf: [plans, arrayOf(plans)] },
    ],
  ])('is listed for %s', (_kind, type, options, json) => {
    expect(listed(type, options)).toEqual({ json, untyped: [] });
  });

  it.each([
    [undefined, {}, {}],
    [Object, {}, {}],
    [Array, {}, arrayOf({})],
    [Array, { type: Object, isArray: true }, arrayOf({})],
    [Object, body({ schema: { $ref: getSchemaPath('Elsewhere') } }), {}],
  ])('is reported when its type cannot be found (%#)', (type, options, json) => {
    expect(listed(type, options)).toEqual({ json, untyped: [''] });
  });
});

it('a field that is hidden from Swagger is listed in a mapped type if it has a rule', () => {
  class Dto {
    @ApiHideProperty() @IsString() hidden: string;
  }
  expect(Object.keys(listed(PartialType(Dto)).json.properties)).toEqual(['hidden']);
});
