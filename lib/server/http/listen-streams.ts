import {
  createMcpHandler,
  type McpHttpHandler,
  Server,
  type ServerEventBus,
} from '@modelcontextprotocol/server';
import { isObject, type JsonObject } from '../../support/json.js';
import { Share } from '../../support/shared-limit.js';
import { mapInTurns } from '../../support/turns.js';
import { ignore } from '../../support/waiting.js';
import type { Connection } from '../endpoint-catalog.js';
import { resourceSubject } from '../notices.js';
import { TOO_MANY_BYTES } from '../refusal.js';
import type { ServerHost } from '../server-host.js';
import type { OpenStreams } from './event-stream.js';
import type { Exchange } from './exchange.js';
import { holderOf } from './pending-body.js';
import { sendWebResponse, toWebRequest } from './web-standard.js';

const MAX_SUBSCRIPTIONS = 1000;
/** What one subscription takes in the index of `Notices`. */
const SUBSCRIPTION_BYTES = 300;

/**
 * The `subscriptions/listen` streams of protocol 2026-07-28. The SDK would offer every notice to every stream of a
 * handler, so each stream has a handler of its own, whose bus carries only what that stream has asked for.
 */
export class ListenStreams {
  private readonly handlers = new Set<McpHttpHandler>();

  constructor(
    private readonly serverHost: ServerHost,
    private readonly streams: OpenStreams,
  ) {}

  async serve(exchange: Exchange, connection: Connection, params: unknown): Promise<void> {
    const { serverHost } = this;
    const full = this.streams.reserve((release) => exchange.onClose(release));
    if (full) return exchange.refuse(full);
    const filter = isObject(params) && isObject(params.notifications) ? params.notifications : {};
    const uris = await keepPermitted(filter, connection);

    const share = new Share(serverHost.pendingBytes, holderOf(exchange.request));
    if (!share.tryResize(uris.length * SUBSCRIPTION_BYTES)) return exchange.refuse(TOO_MANY_BYTES);
    const bus: ServerEventBus = {
      publish: ignore,
      subscribe: (listener) => {
        const undo = [
          serverHost.lists.listen(connection.caller(), listener),
          serverHost.notices.listen(uris.map(resourceSubject), listener),
        ];
        return () => undo.forEach((stop) => stop());
      },
    };
    const newServer = (): Server => new Server(serverHost.app.info, serverHost.serverOptions(connection));
    // The keep-alives are those of `streams`.
    const handler = createMcpHandler(newServer, { legacy: 'reject', bus, keepAliveMs: 0 });
    this.handlers.add(handler);
    exchange.onClose(() => {
      this.handlers.delete(handler);
      share.resize(0);
    });
    const given = { parsedBody: exchange.request.body, authInfo: connection.caller().auth };
    await sendWebResponse(exchange, await handler.fetch(toWebRequest(exchange), given));
  }

  async close(): Promise<void> {
    await Promise.all([...this.handlers].map((handler) => handler.close()));
  }
}

/** The SDK would let anyone listen to any resource. Its acknowledgement tells the client which are left. */
async function keepPermitted(filter: JsonObject, { catalog, caller }: Connection): Promise<string[]> {
  const uris = filter.resourceSubscriptions;
  if (!Array.isArray(uris) || !uris.every((uri) => typeof uri === 'string')) return [];
  const wanted = [...new Set(uris)].slice(0, MAX_SUBSCRIPTIONS);
  const allowed = await Promise.all(await mapInTurns(wanted, (uri) => catalog.mayWatch(uri, caller())));
  return (filter.resourceSubscriptions = wanted.filter((_uri, index) => allowed[index]));
}
