/// <reference types="reflect-metadata" />
import type { HttpServer } from '@nestjs/common';
import type { Log } from '../../support/log.js';

/** Marks the handlers of our routes. Nest copies a handler's metadata to the function that it mounts. */
export const OWN_ROUTE = 'nestjs-mcp-tools:route';

interface ExpressLayer {
  readonly route?: { readonly path: string; readonly stack: readonly { handle: object }[] };
  match(path: string): boolean;
}

/**
 * Express takes the first route that matches, so an app's `:slug` or `*path` would hide ours. This moves
 * them ahead of such routes, which is how Fastify ranks them. Middleware is mounted earlier, and stays ahead.
 */
export function mountAheadOfPatterns(adapter: HttpServer, log: Log): void {
  if (adapter.getType() !== 'express') return;
  const { stack } = (adapter.getInstance() as { router: { stack: ExpressLayer[] } }).router;
  for (const own of stack.filter((layer) => isMarked(layer, OWN_ROUTE))) {
    const path = own.route?.path ?? '';
    const place = stack.indexOf(own);
    const earlier = stack.slice(0, place).filter((layer) => isMarked(layer, 'path'));
    const rival = earlier.find((layer) => layer.match(path));
    if (!rival) continue;
    // Moving ours must not hide one of the app's in turn.
    const victim = earlier.slice(earlier.indexOf(rival)).find(({ route }) => own.match(route?.path ?? ''));
    if (victim) {
      log.warn(
        `A controller has a route at ${rival.route?.path}, which hides that of McpToolsModule at ${path}. Give one of them another path.`,
      );
    } else {
      stack.splice(place, 1);
      stack.splice(stack.indexOf(rival), 0, own);
    }
  }
}

function isMarked({ route }: ExpressLayer, key: string): boolean {
  const handler = route?.stack[0]?.handle;
  return handler !== undefined && Reflect.hasMetadata(key, handler);
}
