import type { IncomingMessage } from 'node:http';
import { assertInternal, assertMethods } from '../support/internals.js';

const PLATFORM = '@nestjs/platform-node';

/** Either a block of routes, or one middleware. */
interface Layer {
  readonly table?: { lookup(method: string, path: string): { handlers: unknown[]; params: object } | null };
  /** `null` for middleware on the root. */
  readonly matcher?: ((path: string) => unknown) | null;
  /** It is mounted on a path and on all below it. */
  readonly isMount?: boolean;
}

interface NodeAdapter {
  readonly requestClass?: typeof IncomingMessage;
  getInstance(): { stack?: Layer[] };
}

/** What route tools need to know of Nest's `NodeAdapter`. Make it once the app has its routes. */
export class NodePlatform {
  /** It knows the adapter's query parser and trusted proxies. */
  readonly Request: typeof IncomingMessage;
  private readonly stack: readonly Layer[];

  constructor(adapter: NodeAdapter) {
    const { requestClass } = adapter;
    const { stack } = adapter.getInstance();
    assertInternal(requestClass && 'path' in requestClass.prototype, PLATFORM, 'NodeAdapter.requestClass');
    assertInternal(Array.isArray(stack), PLATFORM, 'NodeRouter.stack');
    for (const { table, matcher, isMount } of stack) {
      if (table) assertMethods(table, PLATFORM, 'RouteTable', ['lookup']);
      else assertInternal(matcher !== undefined && isMount !== undefined, PLATFORM, "a layer's matcher");
    }
    this.Request = requestClass;
    this.stack = stack;
  }

  /** See `AppServer.isTaken`. */
  isTaken(method: string, url: string, other: () => string): boolean {
    const path = this.routingPath(url);
    return this.stack.some(({ table, matcher, isMount }) => {
      if (!table) return isMount && matcher?.(path) && !matcher(this.routingPath(other()));
      const found = table.lookup(method, path);
      // A value that is too long for the router gives a match with no handler.
      return found !== null && found.handlers.length > 0 && Object.keys(found.params).length === 0;
    });
  }

  /** The router matches a path that is partly decoded, which a request has as its `path`. */
  private routingPath(url: string): string {
    return Reflect.get(this.Request.prototype, 'path', { url }) as string;
  }
}
