// What runs when the app closes still finds the app's providers open.
import { setTimeout as sleep } from 'node:timers/promises';
import { Global, Injectable, Module } from '@nestjs/common';
import { defineTool } from 'nestjs-mcp-tools';
import { boot } from '../support/app.js';
import { failureOf, never } from '../support/waiting.js';

/** A database that closes in `onModuleDestroy`, and an audit log that takes a while to write to it. */
function database() {
  const steps = [];
  @Injectable()
  class Database {
    async onToolCall({ outcome }) {
      await sleep(50);
      steps.push(`audited ${outcome}`);
    }
    onModuleDestroy() {
      steps.push('closed');
    }
  }
  return { steps, Database };
}

const PLACES = {
  'the root module': (Database) => ({ providers: [Database] }),
  'an imported module': (Database) => {
    @Module({ providers: [Database] })
    class DatabaseModule {}
    return { modules: [DatabaseModule] };
  },
  'a global module': (Database) => {
    @Global()
    @Module({ providers: [Database] })
    class DatabaseModule {}
    return { modules: [DatabaseModule] };
  },
};

it.each(Object.keys(PLACES))('ends a call and audits it before a provider of %s closes', async (place) => {
  const { steps, Database } = database();
  const tool = defineTool({ name: 'refund', execute: () => sleep(50).then(() => steps.push('refunded')) });
  const { registry, moduleRef } = await boot({ tools: [tool], ...PLACES[place](Database) });
  await Promise.all([registry.call('refund'), moduleRef.close()]);
  expect(steps).toEqual(['refunded', 'audited ok', 'closed']);
});

it('audits a call that it had to abort, and waits for the subscribers of calls$ too', async () => {
  const { steps, Database } = database();
  const tools = [defineTool({ name: 'hangs', execute: never })];
  const { registry, moduleRef } = await boot({ tools, providers: [Database], limits: { shutdownMs: 0 } });
  registry.calls$.subscribe(() => sleep(100).then(() => steps.push('subscriber')));
  await Promise.all([failureOf(registry.call('hangs')), moduleRef.close()]);
  expect(steps).toEqual(['audited ABORTED', 'subscriber', 'closed']);
});

it('closes though a listener never ends', async () => {
  const tools = [defineTool({ name: 'quick', execute: () => 'ok' })];
  const { steps, Database } = database();
  const { registry, moduleRef } = await boot({ tools, providers: [Database], limits: { shutdownMs: 0 } });
  const subscription = registry.calls$.subscribe(never);
  await registry.call('quick');
  await moduleRef.close();
  expect([steps.at(-1), subscription.closed]).toEqual(['closed', true]);
});
