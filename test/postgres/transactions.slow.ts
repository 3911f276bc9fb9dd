import { AsyncLocalStorage } from 'node:async_hooks';
import { BadRequestException, Body, Controller, Global, Inject, Module, Post } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { EnableTool, RouteTool, Tool } from 'nestjs-mcp-tools';
import { DataSource } from 'typeorm';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, ERAS } from '../support/clients.js';
import { requireBesideNest } from '../support/commonjs.js';
import { around, globalInterceptor } from '../support/enhancers.js';
import { INSERT, ledgerDatabase, rowsOf } from '../support/postgres.js';
import { ACCEPT } from '../support/questions.js';
import { until } from '../support/waiting.js';

const typeorm = requireBesideNest('typeorm-transactional');
const { ClsModule } = requireBesideNest('nestjs-cls');
const { ClsPluginTransactional, TransactionHost } = requireBesideNest('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireBesideNest('@nestjs-cls/transactional-adapter-typeorm');

typeorm.initializeTransactionalContext({ storageDriver: typeorm.StorageDriver.ASYNC_LOCAL_STORAGE });

/** Each gives the parts of an app in which `'query'` runs in the request's transaction. */
const TRANSACTIONS = {
  'typeorm-transactional'(database) {
    typeorm.addTransactionalDataSource(database);
    afterTest(() => typeorm.deleteDataSourceByName('default'));
    const query = (...given) => database.query(...given);
    return {
      providers: [
        { provide: 'query', useValue: query },
        globalInterceptor(around((work) => typeorm.runInTransaction(work))),
      ],
    };
  },

  '@nestjs-cls/transactional'(database) {
    @Global()
    @Module({ providers: [{ provide: DataSource, useValue: database }], exports: [DataSource] })
    class DatabaseModule {}
    const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
    const withHost = (provide, useFactory) => ({ provide, useFactory, inject: [TransactionHost] });
    return {
      modules: [
        ClsModule.forRoot({
          global: true,
          plugins: [new ClsPluginTransactional({ imports: [DatabaseModule], adapter })],
        }),
      ],
      providers: [
        withHost(
          'query',
          (host) =>
            (...given) =>
              host.tx.query(...given),
        ),
        withHost(APP_INTERCEPTOR, (host) => ({ intercept: around((work) => host.withTransaction(work)) })),
      ],
    };
  },
};

/** The app's middleware opens a transaction for each request but the endpoint's, and ends it by the response's status. */
function transactionInMiddleware(database) {
  const open = new AsyncLocalStorage();
  const inTransaction = (_request, response, next) =>
    void database
      .transaction(
        (manager) =>
          new Promise((resolve, reject) => {
            response.on('finish', () => (response.statusCode < 400 ? resolve : reject)());
            open.run(manager, next);
          }),
      )
      .catch(() => {});
  @Module({})
  class TransactionModule {
    configure(consumer) {
      consumer.apply(inTransaction).exclude('mcp').forRoutes('{*path}');
    }
  }
  return {
    modules: [TransactionModule],
    providers: [{ provide: 'query', useValue: (...given) => open.getStore().query(...given) }],
  };
}

@EnableTool()
@Controller('entries')
class Ledger {
  constructor(@Inject('query') private readonly query) {}

  @Post() @RouteTool({ name: 'route' }) route(@Body('amount') amount: number) {
    return this.write(amount);
  }
  @Post('asked') @RouteTool({ name: 'asked_route', confirm: true }) askedRoute(
    @Body('amount') amount: number,
  ) {
    return this.write(amount);
  }
  @Post('job') @RouteTool({ name: 'route_job', task: true }) routeJob(@Body('amount') amount: number) {
    return this.write(amount);
  }
  @Tool() method(amount: number) {
    return this.write(amount);
  }
  @Tool({ task: true }) job(amount: number) {
    return this.write(amount);
  }
  @Tool() reports(amount: number) {
    return this.write(amount).catch(() => ({ isError: true, content: [] }));
  }

  private async write(amount) {
    await this.query(INSERT, ['acme', amount]);
    if (amount < 0) throw new BadRequestException('The amount is negative');
    return 'written';
  }
}

const ROUTES = ['route', 'asked_route', 'route_job'];
const SET_UPS = [
  ...Object.entries(TRANSACTIONS).map(([name, setUp]) => [
    `${name} in a global interceptor`,
    setUp,
    [...ROUTES, 'method', 'job', 'reports'],
  ]),
  ['a transaction in middleware', transactionInMiddleware, ROUTES],
];

describe.each(['express', 'fastify'])('on %s', (platform) => {
  it.each(SET_UPS)(
    '%s keeps the rows of 30 calls at once, less those of the failed ones',
    async (_name, setUp, tools) => {
      const database = await ledgerDatabase();
      const { url } = await serve({
        platform,
        controllers: [Ledger],
        tasks: { keep: [] },
        ...setUp(database),
      });
      const amounts = Array.from({ length: 30 }, (_, index) => (index % 2 ? index : -1));
      for (const era of ERAS) {
        const client = await connect(era, url, { onElicit: () => ACCEPT });
        for (const name of tools) {
          const results = await Promise.all(amounts.map((amount) => client.call(name, { amount })));
          expect([name, results.map(({ isError = false }) => isError)]).toEqual([
            name,
            amounts.map((amount) => amount < 0),
          ]);
          // Middleware ends its transaction after the response.
          const pool = database.driver.master;
          await until(() => pool.idleCount === pool.totalCount);
          const kept = (await rowsOf(database)).map(({ amount }) => amount).sort((a, b) => a - b);
          expect([name, kept]).toEqual([name, amounts.filter((amount) => amount > 0)]);
          await database.query('delete from entries');
        }
      }
    },
  );
});
