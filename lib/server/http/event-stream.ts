import type { ServerResponse } from 'node:http';
import type { Limits } from '../../call/limits.js';
import { settlesWithin } from '../../support/waiting.js';
import { type Refusal, refusal } from '../refusal.js';
import { sealResponse } from './seal-response.js';

const KEEP_ALIVE_MS = 15_000;
const FLUSH_MS = 1000;

/** The event streams of all endpoints: their cap, their keep-alives, and their end at shutdown. */
export class OpenStreams {
  private readonly open = new Set<EventStream>();
  private standing = 0;
  private keepAlive?: NodeJS.Timeout;

  constructor(readonly limits: Limits) {}

  /** Takes a place for a stream that stands open for notices. A call's own stream needs none. */
  reserve(onClose: (release: () => void) => void): Refusal | undefined {
    if (this.standing >= this.limits.maxStreams) {
      return refusal(
        503,
        `The server has reached its limit of ${this.limits.maxStreams} open streams. Try again later.`,
        { 'retry-after': '5' },
      );
    }
    this.standing++;
    onClose(() => this.standing--);
    return undefined;
  }

  add(stream: EventStream): void {
    this.open.add(stream);
    this.keepAlive ??= setInterval(
      () => this.open.forEach((open) => open.write(': keepalive\n\n')),
      KEEP_ALIVE_MS,
    ).unref();
    void stream.closed.then(() => this.open.delete(stream));
  }

  async close(): Promise<void> {
    clearInterval(this.keepAlive);
    const streams = [...this.open];
    for (const stream of streams) stream.end();
    await settlesWithin(FLUSH_MS, Promise.all(streams.map((stream) => stream.closed)));
    for (const stream of this.open) stream.destroy();
  }
}

/** A response of server-sent events. */
export class EventStream {
  readonly closed: Promise<void>;
  private readonly unsealed: Pick<ServerResponse, 'write' | 'end' | 'destroy'>;
  private over: boolean;

  constructor(
    private readonly response: ServerResponse & { flush?(): void },
    private readonly streams: OpenStreams,
  ) {
    this.unsealed = {
      write: response.write.bind(response),
      end: response.end.bind(response),
      destroy: response.destroy.bind(response),
    };
    this.over = response.destroyed || response.headersSent;
    this.closed = this.over ? Promise.resolve() : new Promise((resolve) => response.on('close', resolve));
    if (this.over) return;
    // `no-transform` also keeps compression middleware from holding events back.
    response.writeHead(200, {
      'content-type': 'text/event-stream',
      'cache-control': 'no-cache, no-transform',
      'x-accel-buffering': 'no',
    });
    response.flushHeaders();
    sealResponse(response);
    streams.add(this);
  }

  send(message: object): void {
    this.write(`event: message\ndata: ${JSON.stringify(message)}\n\n`);
  }

  write(chunk: string | Uint8Array): void {
    if (this.over || this.response.destroyed) return;
    // A client that has stopped reading must not make the process grow.
    if (this.response.writableLength > this.streams.limits.maxResultBytes + 2 ** 20) return this.destroy();
    this.unsealed.write(chunk);
    this.response.flush?.();
  }

  end(): void {
    if (this.over) return;
    this.over = true;
    // The response of `fastify.inject` closes by destroying itself.
    this.response.destroy = this.unsealed.destroy;
    this.unsealed.end();
  }

  destroy(): void {
    this.over = true;
    this.unsealed.destroy();
  }
}
