import { Body } from '@nestjs/common';
import { ApiExtraModels, ApiHideProperty, ApiProperty, getSchemaPath } from '@nestjs/swagger';
import { Exclude, Transform, Type } from 'class-transformer';
import { Allow, IsInt, IsNotEmpty, IsOptional, IsString, ValidateNested } from 'class-validator';
import { defineTool, EnableTool, Tool, ToolParam } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { Card, Folder, Member, Team, Transfer } from '../fixtures/documented-dtos.js';
import { compileStrictly } from '../fixtures/strict-schema.js';
import { boot } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

function toolWith(inputSchema) {
  let seen;
  const tool = defineTool({ name: 't', inputSchema, execute: (input) => void (seen = input) });
  compileStrictly(tool.inputSchema);
  return { listed: tool.inputSchema, parse: (args) => tool.execute(args).then(() => seen) };
}

async function resultOf(outputSchema, value) {
  const tool = defineTool({ name: 't', outputSchema, execute: () => value });
  const { structuredContent } = await tool.execute();
  expect(compileStrictly(tool.outputSchema)(structuredContent)).toBe(true);
  return structuredContent;
}

describe("a tool's input DTO", () => {
  it('is described by Swagger and @Type, for the fields that have a rule', () => {
    const { properties, required } = toolWith(Member).listed;
    expect(Object.keys(properties)).toEqual(['email', 'firstName', 'password', 'team', 'age', 'tags']);
    expect(required).toEqual(['email', 'firstName', 'password', 'age', 'tags']);
    expect(properties.firstName).toEqual({ type: 'string', examples: ['Ann'] });
    expect(properties.team).toEqual({
      type: 'object',
      properties: { id: { type: 'integer' } },
      required: ['id'],
    });
  });

  it('may contain itself without @ValidateNested', () => {
    class Comment {
      @IsString() text: string;
      @IsOptional() @Type(() => Comment) replies?: Comment[];
      @Allow() @ApiProperty({ type: Folder }) folder: unknown;
    }
    expect(toolWith(Comment).listed.properties).toMatchObject({
      replies: { type: 'array', items: { $ref: '#' } },
      folder: { $ref: '#/$defs/Folder' },
    });
  });

  it.each([1, 5000])(
    'neither converts nor refuses by what only Swagger says, with %i items',
    async (length) => {
      class Dto {
        @ApiProperty({ type: Number, maximum: 1 }) @IsNotEmpty() count: unknown;
        @ApiProperty({ type: Date }) @IsNotEmpty() day: unknown;
        @ApiProperty({ type: [Number], maxItems: 0 }) @Allow() list: unknown;
        @Type(() => Team) @IsOptional() team: unknown;
        @ApiProperty() undeclared: string;
      }
      const args = {
        count: '3',
        day: '2030-01-01',
        list: Array(length).fill('1'),
        team: { id: '7', more: 1 },
      };
      expect(await toolWith(Dto).parse({ ...args, undeclared: 'x' })).toEqual(args);
    },
  );

  it('lists null only where the rules take it, and text where a transform parses it', () => {
    class Dto {
      @ApiProperty({ nullable: true }) @IsString() refused: string;
      @ApiProperty({ nullable: true }) @IsOptional() @IsString() taken: string;
      @ApiProperty({ type: String })
      @Transform(({ value }) => JSON.parse(value))
      @ValidateNested()
      @Type(() => Team)
      filter: Team;
    }
    expect(toolWith(Dto).listed.properties).toMatchObject({
      refused: { type: 'string' },
      taken: { type: ['string', 'null'] },
      filter: { type: 'string', contentSchema: { required: ['id'] } },
    });
  });

  it('still needs a rule', () => {
    expect(() => toolWith(Folder)).toThrow('Folder has no class-validator rules');
  });

  it('is named in the boot warning for each field without a type', async () => {
    class Inner {
      @IsNotEmpty() value: unknown;
    }
    class Outer {
      @ValidateNested() @Type(() => Inner) inner: Inner;
      @IsInt() known: number;
    }
    @EnableTool()
    class Tools {
      @Tool({ description: 'd' }) whole(_input: Outer) {}
      @Tool({ description: 'd' }) part(@ToolParam('outer') _outer: Outer) {}
    }
    const { log } = await boot({ providers: [Tools] });
    expect(log.text()).toContain('whole (inner.value)');
    expect(log.text()).toContain('part (outer.inner.value)');
  });
});

describe('an output class with only Swagger decorators', () => {
  @ApiExtraModels(Card, Transfer)
  class Account {
    @ApiProperty({ minimum: 5 }) id: number;
    @ApiProperty({ format: 'email', readOnly: true }) email: string;
    @ApiProperty() joined: Date;
    @ApiProperty({ type: () => [Folder] }) folders: Folder[];
    @ApiProperty({ type: 'object', additionalProperties: { type: 'number' } }) scores: object;
    @ApiProperty({ oneOf: [Card, Transfer].map((type) => ({ $ref: getSchemaPath(type) })) }) payment: unknown;
    @ApiProperty({ oneOf: [{ $ref: getSchemaPath(Card) }, { type: 'string' }] }) card: unknown;
    @ApiProperty() @Exclude() password: string;
    @ApiProperty({ writeOnly: true }) pin: string;
    @ApiHideProperty() @ApiProperty() token: string;
    @Type(() => Card) undocumented: Card;
  }
  const visible = {
    id: 1,
    email: 'none',
    folders: [{ name: 'a', children: [{ name: 'b', parent: null }] }],
    scores: { ann: 1 },
    payment: { iban: 'NO1' },
    card: { number: '1' },
  };

  it.each([{}, new Account()])('lets through only its fields, at any depth (%#)', async (base) => {
    const secrets = { password: 'p', pin: 'p', token: 'p', undocumented: { number: '1' } };
    const value = Object.assign(base, structuredClone(visible), secrets, { joined: new Date(0) });
    for (const part of [value.folders[0].children[0], value.payment, value.card]) part.secret = 1;
    expect(await resultOf(Account, value)).toEqual({ ...visible, joined: '1970-01-01T00:00:00.000Z' });
  });

  it('takes null and missing fields, but no other type', async () => {
    const value = { id: null, folders: [null], payment: null, card: null };
    expect(await resultOf(Account, value)).toEqual(value);
    const tools = [defineTool({ name: 't', outputSchema: Account, execute: () => ({ id: 'one' }) })];
    const { registry } = await boot({ tools });
    expect((await failureOf(registry.call('t'))).code).toBe('INVALID_OUTPUT');
  });
});

describe('an output class with rules', () => {
  it('strips a field that only Swagger knows, and checks nothing that only Swagger says', async () => {
    class Dto {
      @ApiProperty({ type: Number }) @IsNotEmpty() id: unknown;
      @ValidateNested() @Type(() => Team) team: Team;
      @ApiProperty() hash: string;
    }
    const value = { id: 'a', team: { id: 1, label: 'l' }, hash: 'h' };
    expect(await resultOf(Dto, value)).toEqual({ id: 'a', team: { id: 1 } });
  });

  it('strips a field that its subtypes document differently', async () => {
    const subTypes = ['a', 'b'].map((name) => {
      class Kind {
        @ApiProperty({ example: name }) @ValidateNested() @Type(() => Team) team: Team;
      }
      return { name, value: Kind };
    });
    class Dto {
      @ValidateNested() @Type(() => Object, { discriminator: { property: 'kind', subTypes } }) of: unknown;
    }
    expect(await resultOf(Dto, { of: { team: { id: 1, secret: 1 } } })).toEqual({ of: { team: { id: 1 } } });
  });
});

it("the schema option of Nest's @Body is listed and enforced", async () => {
  @EnableTool()
  class Tools {
    @Tool() whole(@Body({ schema: z.object({ size: z.int().min(1) }) }) input: { size: number }) {
      return input.size + 1;
    }
    @Tool() named(
      @Body('name', { schema: z.string().max(3).describe('Who') }) name: string,
      @Body('times', { schema: z.number().default(2) }) times: number,
    ) {
      return name.repeat(times);
    }
  }
  const { registry } = await boot({ providers: [Tools] });
  expect(registry.get('whole').inputSchema.properties.size).toMatchObject({ type: 'integer', minimum: 1 });
  expect(registry.get('named').inputSchema).toEqual({
    type: 'object',
    properties: {
      name: { type: 'string', maxLength: 3, description: 'Who' },
      times: { type: 'number', default: 2 },
    },
    required: ['name'],
  });
  expect(textOf(await registry.call('whole', { size: '2' }))).toBe('3');
  expect(textOf(await registry.call('named', { name: 'ab' }))).toBe('abab');
  expect((await failureOf(registry.call('named', { name: 'abcd' }))).code).toBe('INVALID_ARGUMENTS');
});
