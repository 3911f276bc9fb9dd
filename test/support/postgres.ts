import { randomUUID } from 'node:crypto';
import { DataSource } from 'typeorm';
import { afterTest } from './cleanup.js';

/** A pool of ten connections, in a schema of its own with one table. The `PG…` variables say where the server is. */
export async function ledgerDatabase() {
  if (!process.env.PGHOST)
    throw new Error('These tests need PostgreSQL. Run: pg_virtualenv npm run test:postgres');
  const schema = `test_${randomUUID().replaceAll('-', '')}`;
  const database = new DataSource({
    type: 'postgres',
    poolSize: 10,
    extra: { options: `-c search_path=${schema}` },
  });
  await database.initialize();
  await database.query(`create schema ${schema}; create table entries (id serial, tenant text, amount int)`);
  afterTest(async () => {
    await database.query(`drop schema ${schema} cascade`);
    await database.destroy();
  });
  return database;
}

export const INSERT = 'insert into entries (tenant, amount) values ($1, $2)';

export const rowsOf = (database) => database.query('select tenant, amount from entries order by id');
