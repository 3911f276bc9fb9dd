// Where an enhancer depends on a detail of how Nest runs a route.
import { AsyncLocalStorage } from 'node:async_hooks';
import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import {
  Body,
  Catch,
  Inject,
  Injectable,
  InternalServerErrorException,
  Scope,
  SetMetadata,
  UseFilters,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import {
  APP_GUARD,
  APP_INTERCEPTOR,
  APP_PIPE,
  ContextIdFactory,
  ModuleRef,
  Reflector,
  REQUEST,
} from '@nestjs/core';
import { Expose, plainToInstance, Transform, Type } from 'class-transformer';
import { IsInt, IsOptional, IsString, ValidateNested } from 'class-validator';
import { EnableTool, Tool, ToolParam } from 'nestjs-mcp-tools';
import { catchError, filter } from 'rxjs';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { textOf } from '../support/clients.js';
import { failureOf, never } from '../support/waiting.js';

async function start(...providers) {
  const { registry, log } = await boot({ providers });
  return { log, call: (args, request = {}) => registry.call('t', args, { request }) };
}

it('a tool sees what a later guard has set with enterWith', async () => {
  const storage = new AsyncLocalStorage();
  @EnableTool()
  @UseGuards({ canActivate: () => true }, { canActivate: () => (storage.enterWith('acme'), true) })
  class Tools {
    @Tool() t() {
      return storage.getStore();
    }
  }
  expect(textOf(await (await start(Tools)).call())).toBe('acme');
  storage.disable();
});

it('a decorator that wraps the method drops no guard and no role', async () => {
  const Timed = (_holder, _key, descriptor) => {
    const method = descriptor.value;
    descriptor.value = function (...args) {
      return method.apply(this, args);
    };
  };
  const needs = (key) => ({ canActivate: (context) => context.switchToHttp().getRequest()[key] });
  @EnableTool()
  class Tools {
    @UseGuards(needs('outer'))
    @Timed
    @Tool()
    @UseGuards(needs('inner'))
    @SetMetadata('role', 'admin')
    t() {}
  }
  const roles = {
    canActivate: (context) => needs(new Reflector().get('role', context.getHandler())).canActivate(context),
  };
  const { call } = await start(Tools, { provide: APP_GUARD, useValue: roles });
  const all = { outer: true, inner: true, admin: true };
  expect(await call({}, all)).toEqual({ content: [] });
  for (const key in all) expect((await failureOf(call({}, { ...all, [key]: false }))).code).toBe('FORBIDDEN');
});

it('the response finishes and closes with the call, however that ends', async () => {
  const events = [];
  const canActivate = (context) =>
    ['finish', 'close'].every((name) =>
      context
        .switchToHttp()
        .getResponse()
        .on(name, () => events.push(name)),
    );
  @EnableTool()
  @UseGuards({ canActivate })
  class Tools {
    @Tool({ timeoutMs: 50 }) t(hangs: boolean) {
      return hangs ? never() : events.length;
    }
  }
  const { call } = await start(Tools);
  expect(textOf(await call({ hangs: false }))).toBe('0');
  await failureOf(call({ hangs: true }));
  expect(events).toEqual(['finish', 'close', 'finish', 'close']);
});

describe('request scope', () => {
  it('is shared with a singleton guard that resolves a provider itself', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Tenant {}
    @Injectable()
    class Guard {
      constructor(private readonly moduleRef: ModuleRef) {}
      async canActivate(context) {
        const contextId = ContextIdFactory.getByRequest(context.switchToHttp().getRequest());
        return Object.assign(await this.moduleRef.resolve(Tenant, contextId), { name: 'acme' });
      }
    }
    @EnableTool()
    @UseGuards(Guard)
    class Tools {
      constructor(private readonly tenant: Tenant) {}
      @Tool() t() {
        return this.tenant.name;
      }
    }
    expect(textOf(await (await start(Tools, Tenant)).call())).toBe('acme');
  });

  it('reaches the guard of an object that a factory made', async () => {
    @Injectable()
    class Guard {
      constructor(@Inject(REQUEST) private readonly request) {}
      canActivate = () => this.request.allowed;
    }
    @EnableTool()
    @UseGuards(Guard)
    class Tools {
      @Tool() t() {}
    }
    const { call } = await start({ provide: 'tools', useFactory: () => new Tools() });
    expect(await call({}, { allowed: true })).toEqual({ content: [] });
    expect((await failureOf(call())).code).toBe('FORBIDDEN');
  });

  it("gives a provider's failure to the filters, and logs none that they blame on the caller", async () => {
    class NoTenant extends Error {}
    @Catch(NoTenant)
    class Filter {
      catch = (_error, host) => host.switchToHttp().getResponse().status(400).send('Pick a tenant');
    }
    @EnableTool()
    @UseFilters(Filter)
    class Tools {
      constructor(@Inject('tenant') _tenant) {}
      @Tool() t() {}
    }
    const { call, log } = await start(Tools, {
      provide: 'tenant',
      scope: Scope.REQUEST,
      useFactory: () => Promise.reject(new NoTenant()),
    });
    expect((await failureOf(call())).message).toBe('Pick a tenant');
    expect(log.text()).not.toMatch(/^error/m);
  });
});

describe('an interceptor', () => {
  const echoThrough = (interceptor) => {
    @EnableTool()
    @UseInterceptors(
      ...(interceptor ? [{ intercept: (_context, next) => next.handle().pipe(interceptor) }] : []),
    )
    class Tools {
      @Tool() t(text: string) {
        return text;
      }
    }
    return Tools;
  };

  it('keeps back a value that it filters out', async () => {
    const { call } = await start(echoThrough(filter(() => false)));
    expect((await failureOf(call({ text: 'secret' }))).message).toMatch(/failed. Reference/);
  });

  it('does not hide an argument problem by making a 500 of it', async () => {
    const { call } = await start(
      echoThrough(catchError(() => Promise.reject(new InternalServerErrorException()))),
    );
    expect((await failureOf(call({}))).message).toContain('text: is required');
  });

  it('that caches by URL does not mix up the tools which a GET route calls', async () => {
    const providers = [echoThrough(), { provide: APP_INTERCEPTOR, useClass: CacheInterceptor }];
    const { registry } = await serve({ providers, modules: [CacheModule.register()] });
    const request = { method: 'GET', url: '/a', originalUrl: '/a' };
    for (const text of ['a', 'b']) expect(textOf(await registry.call('t', { text }, { request }))).toBe(text);
  });
});

describe('a DTO', () => {
  class Address {
    @IsOptional() @IsString() city?: string;
  }
  class Profile {
    @ValidateNested({ each: true }) @Type(() => Address) homes: Address[];
  }
  @EnableTool()
  class Tools {
    @Tool() t(profile: Profile) {
      return profile;
    }
  }
  const through = (options) => start(Tools, { provide: APP_PIPE, useValue: new ValidationPipe(options) });
  const sent = () => ({ homes: [{ city: 'Oslo', isAdmin: true }], isAdmin: true });

  it.each([{}, { transform: true }, { whitelist: true }])(
    'loses its unknown fields under ValidationPipe(%j)',
    async (options) => {
      const args = sent();
      expect((await (await through(options)).call(args)).structuredContent).toEqual({
        homes: [{ city: 'Oslo' }],
      });
      expect(args).toEqual(sent());
    },
  );

  it('keeps the fields of items that its transform reorders', async () => {
    class Stop {
      @IsInt() order: number;
    }
    IsOptional()(Stop.prototype, 'note');
    class Tour {
      @Transform(({ value }) => value.toReversed())
      @ValidateNested({ each: true })
      @Type(() => Stop)
      stops: Stop[];
    }
    @EnableTool()
    class Touring {
      @Tool() t(tour: Tour) {
        return tour;
      }
    }
    const tour = { stops: [{ order: 2, note: 'fragile' }, { order: 1 }] };
    const { call } = await start(Touring, { provide: APP_PIPE, useValue: new ValidationPipe() });
    expect((await call(tour)).structuredContent).toEqual(tour);
  });

  it('is refused for them by a pipe that forbids them', async () => {
    const { call } = await through({ whitelist: true, forbidNonWhitelisted: true });
    expect((await failureOf(call(sent()))).message).toContain('isAdmin should not exist');
  });

  class OwnValidationPipe {
    transform = (value, { metatype }) => plainToInstance(metatype, value);
  }

  it.each([
    [new OwnValidationPipe(), { cents: 500 }],
    [new ValidationPipe({ transform: true }), { cents: 500 }],
    [new ValidationPipe(), { euros: 5 }],
  ])('comes out of a pipe as it does on a route (%#)', async (pipe, expected) => {
    class Payment {
      @Expose({ name: 'euros' }) @Transform(({ value }) => value * 100) @IsInt() cents: number;
    }
    @EnableTool()
    class Paying {
      @Tool() t(payment: Payment) {
        return payment;
      }
    }
    const { call } = await start(Paying, { provide: APP_PIPE, useValue: pipe });
    expect((await call({ euros: 5 })).structuredContent).toEqual(expected);
  });

  // The shape that nestjs-zod gives its classes and its pipe. That package does not install beside Nest 12.
  class ZodValidationPipe {
    transform = (value, { metatype }) => metatype.schema.parse(value);
  }

  it.each([new ZodValidationPipe(), new ValidationPipe()])(
    'of nestjs-zod is transformed once (%#)',
    async (pipe) => {
      class Payment {
        static isZodDto = true;
        static schema = z.object({ amount: z.number().transform((euros) => euros * 100) });
      }
      for (const inputSchema of [undefined, Payment, Payment.schema]) {
        @EnableTool()
        class Paying {
          @Tool({ inputSchema }) t(payment: Payment) {
            return payment;
          }
        }
        const { call } = await start(Paying, { provide: APP_PIPE, useValue: pipe });
        expect((await call({ amount: '5' })).structuredContent).toEqual({ amount: 500 });
      }
    },
  );

  it('stops the boot beside a parameter that it would leave empty', async () => {
    @EnableTool()
    class Named {
      @Tool() t(@ToolParam('id') _id: string, @Body() _profile: Profile) {}
    }
    @EnableTool()
    class Bare {
      @Tool() t(_profile: Profile, _id: string) {}
    }
    await expect(start(Named)).rejects.toThrow('Named.t: parameter 1 reads "id"');
    await expect(start(Bare)).rejects.toThrow('Bare.t: parameter 2 gets nothing');
  });
});
