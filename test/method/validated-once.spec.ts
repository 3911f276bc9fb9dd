import { Body, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { Transform } from 'class-transformer';
import { IsInt, IsObject, IsOptional, Min, ValidateBy } from 'class-validator';
import { EnableTool, Tool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot } from '../support/app.js';
import { failureOf } from '../support/waiting.js';

const transforming = (options) => new ValidationPipe({ transform: true, ...options });

/** An app with these global pipes, and what its DTO's own validator and its tools have seen. */
async function appWith(...pipes) {
  const seen = { checks: 0, input: undefined };
  const Counted = () => ValidateBy({ name: 'counted', validator: { validate: () => ++seen.checks > 0 } });
  class Line {
    @Counted() @IsInt() @Min(1) @Transform(({ value }) => value * 2) qty: number;
    @IsOptional() @IsObject() notes?: object;
  }
  @EnableTool()
  class Tools {
    @Tool() add(@Body() line: Line) {
      seen.input = line;
    }
    @Tool({ inputSchema: z.object({ qty: z.number() }) }) loose(@Body() line: Line) {
      seen.input = line;
    }
  }
  const providers = [Tools, ...pipes.map((useValue) => ({ provide: APP_PIPE, useValue }))];
  return { seen, Line, ...(await boot({ providers })) };
}

describe('a DTO before a ValidationPipe', () => {
  it.each([{}, { whitelist: true }, { stopAtFirstError: true, errorHttpStatusCode: 422 }])(
    'is built and validated once if the pipe adds nothing: %j',
    async (options) => {
      const { registry, seen, Line } = await appWith(transforming(options));
      await registry.call('add', { qty: 2, extra: 1 });
      expect(seen).toEqual({ checks: 1, input: { qty: 4 } });
      expect(seen.input).toBeInstanceOf(Line);
      expect(await failureOf(registry.call('add', { qty: 0 }))).toMatchObject({ code: 'INVALID_ARGUMENTS' });
    },
  );

  it.each([
    ['refuses unknown fields', transforming({ whitelist: true, forbidNonWhitelisted: true })],
    ['has groups', transforming({ groups: ['a'], always: true })],
    ['has options for the transformer', transforming({ transformOptions: { exposeUnsetFields: false } })],
    ['does not transform', new ValidationPipe()],
    ['is of a subclass', new (class extends ValidationPipe {})({ transform: true })],
    ['has a field that is not known', Object.assign(transforming(), { newOption: true })],
  ])('also goes through a pipe that %s', async (_what, pipe) => {
    const { registry, seen } = await appWith(pipe);
    await registry.call('add', { qty: 2 });
    expect(seen.checks).toBe(2);
  });

  it('is validated again after an earlier pipe has changed it', async () => {
    const { registry } = await appWith({ transform: () => ({ qty: -1 }) }, transforming());
    expect((await failureOf(registry.call('add', { qty: 2 }))).message).toContain('must not be less than 1');
  });

  it('goes on to a later pipe', async () => {
    const { registry, seen } = await appWith(transforming(), { transform: ({ qty }) => ({ qty: qty + 1 }) });
    await registry.call('add', { qty: 2 });
    expect(seen).toEqual({ checks: 1, input: { qty: 5 } });
  });

  it('is validated by the pipe if the tool has another schema', async () => {
    const { registry } = await appWith(transforming());
    expect((await failureOf(registry.call('loose', { qty: 0 }))).message).toContain(
      'must not be less than 1',
    );
  });

  it('loses the keys that the pipe strips from free-form data', async () => {
    const { registry, seen } = await appWith(transforming());
    await registry.call('add', { qty: 1, notes: { list: [{ prototype: { admin: true }, kept: 1 }] } });
    expect(seen.input.notes).toEqual({ list: [{ kept: 1 }] });
  });
});
