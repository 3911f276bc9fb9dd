import { Server, type ServerEvent, type Transport } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import type { Caller } from '../../call/call.types.js';
import { standInRequest } from '../../call/stand-in-request.js';
import { ignore } from '../../support/waiting.js';
import type { Era } from '../../tool/tool-listing.js';
import { EndpointCatalog } from '../endpoint-catalog.js';
import { notificationOf } from '../notices.js';
import type { ServerHost } from '../server-host.js';

/** The one client of a connection that has no HTTP request, and what it is served. */
export interface ConnectionOptions extends Caller {
  /** Serves only what has at least one of these tags. Default: everything. */
  tags?: readonly string[];
}

/** Serves one client, of either era, over a transport that stays open. It ends with the app. */
export function serveConnection(
  serverHost: ServerHost,
  transport: Transport,
  options: ConnectionOptions,
): void {
  const { request, auth, skipGuards, tags } = options;
  const catalog = new EndpointCatalog(serverHost.app, tags);
  // A request for each call, as over HTTP: request scope hangs on it, and guards write to it.
  const caller = (): Caller => ({
    request: request && standInRequest({ auth, ...(request as object) }),
    auth,
    skipGuards,
  });

  const serverFor = ({ era }: { era: Era }): Server => {
    const server = new Server(serverHost.app.info, serverHost.serverOptions(catalog));
    const watched = new Set<string>();
    const watch = (uri: string, wanted: boolean): void =>
      void (wanted ? watched.add(uri) : watched.delete(uri));
    serverHost.registerHandlers(server, {
      era,
      catalog,
      via: 'stdio',
      questions: serverHost.questions,
      caller,
      watch,
    });

    // In the modern era, the SDK knows what the client listens for, but not what it may.
    const mayHear = (uri: string): boolean | Promise<boolean> =>
      era === 'legacy' ? watched.has(uri) : catalog.mayWatch(uri, caller());
    const announce = async (event: ServerEvent): Promise<void> => {
      const notification = notificationOf(event, catalog.capabilities);
      if (notification && (event.kind !== 'resource_updated' || (await mayHear(event.uri))))
        await server.notification(notification);
    };
    server.onclose = serverHost.replicas.notices.subscribe((event) => void announce(event).catch(ignore));
    return server;
  };

  const handle = serveStdio(serverFor, {
    transport,
    maxSubscriptions: serverHost.app.runtime.limits.maxStreams,
  });
  serverHost.onClose(() => handle.close());
}
