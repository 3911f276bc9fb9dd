import {
  isSpecType,
  type JSONRPCMessage,
  McpServer,
  Server,
  type ServerEvent,
  type Transport,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import type { Caller } from '../../call/call.types.js';
import { callerIn, syntheticRequest } from '../../call/caller.js';
import type { Era } from '../../protocol/era.js';
import { RecentMap } from '../../support/collections.js';
import { ignore } from '../../support/waiting.js';
import { EndpointCatalog } from '../endpoint-catalog.js';
import type { Offer } from '../feature.js';
import { type NoticeListener, notificationOf, resourceSubject } from '../notifications/notices.js';
import type { ServerHost } from '../server-host.js';

const MAX_WATCHED = 50_000;

/** The one client of a connection that has no HTTP request, and what it is served. */
export interface ConnectionOptions extends Caller, Offer {}

/** Serves one client, of either era, over a transport that stays open. It ends with the app. */
export function serveConnection(
  serverHost: ServerHost,
  transport: Transport,
  options: ConnectionOptions,
): void {
  const { request, auth, skipGuards } = callerIn(options);
  const catalog = new EndpointCatalog(serverHost.app, options);
  // Each call gets a new request object, as over HTTP: Nest's request scope is keyed by it, and guards write to it.
  const caller = (): Caller => ({
    request: request && syntheticRequest({ auth, ...(request as object) }),
    auth,
    skipGuards,
  });

  let announce: NoticeListener = ignore;
  const listener: NoticeListener = (event) => announce(event);
  const stopListening = serverHost.listNotices.listen(caller(), listener);
  const watched = new RecentMap<string, () => void>(MAX_WATCHED, { onDropped: (unwatch) => unwatch() });
  const watch = (uri: string, wanted: boolean): void => {
    const subject = resourceSubject(uri);
    watched.set(subject, wanted ? serverHost.notices.listen([subject], listener) : undefined);
  };

  const serverFor = async ({ era }: { era: Era }): Promise<Server> => {
    const instructions = await catalog.instructions(caller());

    const connection = { era, catalog, via: 'stdio', host: serverHost, caller, watch } as const;
    const { info } = serverHost.app;
    const options = serverHost.serverOptions(connection, instructions);
    const server = options.extensions ? new McpServer(info, options).server : new Server(info, options);
    const extensions = options.extensions?.map(({ id }) => id) ?? [];
    serverHost.registerHandlers(server, { ...connection, extensions });
    // For a 2026 client, the SDK filters by what the client subscribed to, but does not check that it may read that.
    const mayHear = (event: ServerEvent): boolean | Promise<boolean> =>
      era === 'legacy' || event.kind !== 'resource_updated' || catalog.mayWatch(event.uri, caller());
    const send = async (event: ServerEvent): Promise<void> => {
      const notification = notificationOf(event, catalog.capabilities);
      if (notification && (await mayHear(event))) await server.notification(notification);
    };
    announce = (event) => void send(event).catch(ignore);
    return server;
  };

  const handle = serveStdio(serverFor, {
    transport,
    maxSubscriptions: serverHost.app.runtime.limits.maxStreams,
  });
  // The SDK answers `subscriptions/listen` itself and has no hook for it, so read the URIs from the passing message.
  const { onmessage, onclose } = transport;
  transport.onmessage = (message, extra) => {
    for (const uri of listenedResources(message)) watch(uri, true);
    onmessage?.(message, extra);
  };
  transport.onclose = () => {
    stopListening();
    watched.clear();
    onclose?.();
  };
  serverHost.onClose(() => handle.close());
}

function listenedResources(message: JSONRPCMessage): string[] {
  const listens = 'method' in message && message.method === 'subscriptions/listen';
  return listens && isSpecType.SubscriptionsListenRequest(message)
    ? (message.params.notifications.resourceSubscriptions ?? [])
    : [];
}
