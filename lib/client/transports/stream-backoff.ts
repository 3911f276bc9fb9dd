import type { StreamableHTTPClientTransportOptions } from '@modelcontextprotocol/client';
import { Backoff } from '../../support/backoff.js';

/**
 * The options with which one of the SDK's transports opens an event stream again. The SDK backs off only while it
 * gets HTTP errors, so a stream that opens and ends at once would be asked for without end, several times a second.
 */
export function streamBackoff(
  firstMs: number,
  longestMs: number,
  maxRetries: number,
): StreamableHTTPClientTransportOptions {
  const backoff = new Backoff(firstMs, longestMs);
  let openedAt = Infinity;
  return {
    // With no delay of its own, the SDK passes on only what the server has asked for with `retry`.
    reconnectionOptions: {
      initialReconnectionDelay: 0,
      maxReconnectionDelay: 0,
      reconnectionDelayGrowFactor: 1,
      maxRetries,
    },
    reconnectionScheduler: (reconnect, askedForMs) => {
      backoff.resetIfStable(openedAt);
      const delay = Math.max(askedForMs, backoff.nextDelayMs());
      openedAt = performance.now() + delay;
      const timer = setTimeout(reconnect, delay);
      return () => clearTimeout(timer);
    },
  };
}
