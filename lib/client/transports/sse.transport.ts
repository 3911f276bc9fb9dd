import {
  type JSONRPCMessage,
  SSEClientTransport,
  SseError,
  type Transport,
  type TransportSendOptions,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import type { AuthenticatedFetch } from './authenticated-fetch.js';
import { refusalOf } from './http-refusal.js';
import type { PendingCall, PendingCalls } from './pending-calls.js';

/** The HTTP+SSE transport of 2024, with each caller's own headers. */
export class SseTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onerror?: (error: Error) => void;
  onclose?: () => void;

  private readonly inner: SSEClientTransport;
  /** The call behind each request, keyed by the body, which is all that the SDK tells `fetch` about a request. */
  private readonly callsByBody = new Map<unknown, PendingCall | undefined>();

  constructor(
    private readonly http: AuthenticatedFetch,
    private readonly pendingCalls: PendingCalls,
  ) {
    this.inner = http.open(SSEClientTransport, {
      fetch: (url, init) => http.fetchFor(this.callsByBody.get(init?.body))(url, init),
    });
    this.inner.onmessage = (message) => this.onmessage?.(message);
    this.inner.onclose = () => this.onclose?.();
    this.inner.onerror = (error) => {
      if (error instanceof UnauthorizedError) this.http.unauthorizedTransport = this.inner;
      this.onerror?.(error);
      // The session ends with its stream, so close. Otherwise the SDK would open a new one and never initialize
      // it.
      if (error instanceof SseError) queueMicrotask(() => void this.close());
    };
  }

  start(): Promise<void> {
    return this.inner.start();
  }

  setProtocolVersion(version: string): void {
    this.inner.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    const body = JSON.stringify(message);
    this.callsByBody.set(body, this.pendingCalls.callForMessage(message, options));
    try {
      await this.inner.send(message);
    } catch (error) {
      throw refusalOf(error, true);
    } finally {
      this.callsByBody.delete(body);
    }
  }

  close(): Promise<void> {
    return this.inner.close();
  }
}
