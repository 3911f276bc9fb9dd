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
    connect: () => (last = new Keyv(new KeyvPostgres({ uri: 'postgresql://', schema }))),
    dump: async () => JSON.stringify(await database.query('select * from keyv')),
    fail: () => database.query('alter table keyv rename to away'),
    recover: () => database.query('alter table away rename to keyv'),
  };
});
