// The endpoint has begun its response by the time that the app's interceptors and filters see the route's result.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Catch } from '@nestjs/common';
import { defineTool, getToolContext } from 'nestjs-mcp-tools';
import { mergeMap } from 'rxjs';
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
        getToolContext(context)
          ? next.handle()
          : next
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
        main: (app) => app.useGlobalInterceptors({ intercept }).useGlobalFilters(...filters),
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
