import { KeyvPostgres } from '@keyv/postgres';
import { Keyv } from 'keyv';
import { describeStore } from '../sign-in/store-suite.js';
import { afterTest } from '../support/cleanup.js';
import { ledgerDatabase } from '../support/postgres.js';

describeStore('on Keyv with PostgreSQL', async () => {
  const database = await ledgerDatabase();
  const [{ schema }] = await database.query('select current_schema() as schema');
  // The adapter has one pool for the process, which may be ended only once.
  let last;
  afterTest(() => last.disconnect());
  return {
    connect: () =>
      (last = new Keyv(
        new KeyvPostgres({ uri: 'postgresql://', schema, maxUses: 1, application_name: schema }),
      )),
    dump: async () => JSON.stringify(await database.query('select * from keyv')),
    // A database that stops also ends its idle connections. Without the manual's `maxUses`, that ends the process.
    fail: () =>
      database.query(
        `alter table keyv rename to away; select pg_terminate_backend(pid) from pg_stat_activity where application_name = '${schema}'`,
      ),
    recover: () => database.query('alter table away rename to keyv'),
  };
});
