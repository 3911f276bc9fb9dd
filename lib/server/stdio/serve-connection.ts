import { Server, type ServerEvent, type Transport } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { standInRequest } from '../../tool/stand-in-request.js';
import type { Era } from '../../tool/tool-listing.js';
import type { Caller } from '../../tool/tool.types.js';
import { ignore } from '../../tool/waiting.js';
import { notificationOf } from '../notices.js';
import { Offering } from '../offering.js';
import type { Serving } from '../serving.js';

/** The one client of a connection that has no HTTP request, and what it is served. */
export interface ConnectionOptions extends Caller {
  /** Serves only what has at least one of these tags. Default: everything. */
  tags?: readonly string[];
}

/** Serves one client, of either era, over a transport that stays open. It ends with the app. */
export function serveConnection(serving: Serving, transport: Transport, options: ConnectionOptions): void {
  const { request, auth, skipGuards, tags } = options;
  const offering = new Offering(serving.app, tags);
  // A request for each call, as over HTTP: request scope hangs on it, and guards write to it.
  const caller = (): Caller => ({
    request: request && standInRequest({ auth, ...(request as object) }),
    auth,
    skipGuards,
  });

  const serverFor = ({ era }: { era: Era }): Server => {
    const server = new Server(serving.app.info, serving.serverOptions(offering));
    const watched = new Set<string>();
    const watch = (uri: string, wanted: boolean): void =>
      void (wanted ? watched.add(uri) : watched.delete(uri));
    serving.equip(server, { era, offering, rounds: serving.rounds, caller, watch });

    // In the modern era, the SDK knows what the client listens for, but not what it may.
    const mayHear = (uri: string): boolean | Promise<boolean> =>
      era === 'legacy' ? watched.has(uri) : offering.mayWatch(uri, caller());
    const announce = async (event: ServerEvent): Promise<void> => {
      const notification = notificationOf(event, offering.capabilities);
      if (notification && (event.kind !== 'resource_updated' || (await mayHear(event.uri))))
        await server.notification(notification);
    };
    server.onclose = serving.relay.notices.subscribe((event) => void announce(event).catch(ignore));
    return server;
  };

  const handle = serveStdio(serverFor, {
    transport,
    maxSubscriptions: serving.app.runtime.limits.maxStreams,
  });
  serving.onClose(() => handle.close());
}
