// The endpoint has begun its response by the time that the app's interceptors and filters see the route's result.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import { Catch, UseInterceptors } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { defineTool } from 'nestjs-mcp-tools';
import { map, mergeMap } from 'rxjs';
import { PLATFORMS, serve } from '../support/app.js';
import { connect, ERAS, textOf } from '../support/clients.js';
import { until } from '../support/waiting.js';

@Catch()
class LateFilter {
  async catch(_error, host) {
    await nextTurn();
    host.switchToHttp().getResponse().status(500).send({ failed: true });
  }
}

describe.each(PLATFORMS.flatMap((platform) => ERAS.map((era) => [platform, era])))(
  'on %s, a %s client',
  (platform, era) => {
    /** Makes a plain call, and one whose stream stays open until the interceptor has had its turn. */
    async function callThrough(afterHandler, ...filters) {
      let turns = 0;
      const intercept = (context, next) =>
        next
          .handle()
          .pipe(mergeMap(async (value) => (await nextTurn(), turns++, afterHandler(context, value))));
      const slow = async (_input, context) => {
        const before = turns;
        context.progress(1);
        await until(() => turns > before);
        for (let turn = 0; turn < 3; turn++) await nextTurn();
        return 'slow';
      };
      const { url, log } = await serve({
        platform,
        tools: [
          defineTool({ name: 'plain', execute: () => 'plain' }),
          defineTool({ name: 'slow', execute: slow }),
        ],
        endpoints: [{ decorators: [UseInterceptors({ intercept })] }],
        main: (app) =>
          app
            .useGlobalInterceptors({ intercept: (_context, next) => next.handle() })
            .useGlobalFilters(...filters),
      });
      const client = await connect(era, url);
      expect(textOf(await client.call('plain'))).toBe('plain');
      expect(textOf(await client.call('slow', {}, { onprogress: () => {}, timeout: 5000 }))).toBe('slow');
      return log.text();
    }

    it('is not disturbed by an interceptor that sets a header and reads the result', async () => {
      const log = await callThrough((context, value) =>
        context.switchToHttp().getResponse().header('x-total', String(value.total)),
      );
      expect(log).not.toMatch(/^error/m);
    });

    it.each([[[]], [[new LateFilter()]]])('is not disturbed by one that throws (%#)', async (filters) => {
      await callThrough(() => Promise.reject(new Error('late')), ...filters);
    });
  },
);

describe.each(PLATFORMS)('on %s, under a global CacheInterceptor', (platform) => {
  async function serveCached(...inner) {
    const { url } = await serve({
      platform,
      appOptions: { forceCloseConnections: true },
      modules: [CacheModule.register({ isGlobal: true, ttl: 60_000 })],
      providers: [
        { provide: APP_INTERCEPTOR, useClass: CacheInterceptor },
        ...inner.map((intercept) => ({ provide: APP_INTERCEPTOR, useValue: { intercept } })),
      ],
    });
    return async () => (await fetch(url, { signal: AbortSignal.timeout(5000) })).status;
  }

  it('every GET is answered, however soon it follows another', async () => {
    const get = await serveCached();
    for (let round = 0; round < 100; round++) expect(await get()).toBe(405);
  });

  it('a result that another interceptor has wrapped does not stay in the cache', async () => {
    const get = await serveCached((_context, next) => next.handle().pipe(map((data) => ({ data }))));
    expect(await get()).toBe(405);
    await sleep(50);
    expect(await get()).toBe(405);
  });
});
