import { setImmediate } from 'node:timers/promises';
import type { RequestId } from '@modelcontextprotocol/client';
import { type Hide, parseMessage, repairServerMessage } from '../../protocol/repair-server-message.js';
import { LineSplitter } from '../../support/byte-streams.js';
import { isObject } from '../../support/json.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';
import { NEWLINE, oversizedResponse, ReadThrottle } from '../connection/message-limits.js';

/**
 * Limits an HTTP response, or each event of a stream, to `limit` bytes. An oversized response to the request `id`
 * stops the download. A shared stream (no `id`) loses only the oversized event.
 */
export async function capResponse(
  response: Response,
  limit: number,
  id: RequestId | undefined,
  hide: Hide,
  downloads = new LargeDownloads(),
): Promise<Response> {
  const { body, headers } = response;
  if (!body) return response;
  if (headers.get('content-type')?.toLowerCase().startsWith('text/event-stream')) {
    const events = new EventFilter(limit, id, hide);
    return new Response(capEvents(body.getReader(), events, downloads.meter()), response);
  }
  const length = headers.has('content-encoding') ? NaN : Number(headers.get('content-length') ?? NaN);
  if (length <= Math.min(limit, SMALL_MESSAGE_BYTES)) return response;

  const chunks: Uint8Array[] = [];
  let size = 0;
  const meter = downloads.meter();
  try {
    for await (const chunk of body as AsyncIterable<Uint8Array>) {
      size += chunk.length;
      if (size > limit || length > limit)
        return Response.json(oversizedResponse(id ?? ''), { status: response.status });
      chunks.push(chunk);
      await meter.count(chunk.length);
    }
  } finally {
    meter.endMessage();
  }
  return new Response(Buffer.concat(chunks), response);
}

function capEvents(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  events: EventFilter,
  meter: DownloadMeter,
): ReadableStream {
  let unread: Buffer = Buffer.alloc(0);
  const throttle = new ReadThrottle();

  const readUntilEvent = async (): Promise<void> => {
    while (!events.output && !events.isOver) {
      if (throttle.mustPause()) await setImmediate();
      if (unread.length === 0) {
        const { done, value } = await reader.read();
        if (done) events.end();
        else unread = events.withPlainLineEnds(Buffer.from(value.buffer, value.byteOffset, value.length));
      }
      const portion = throttle.portionOf(unread);
      events.lines.push(unread.subarray(0, portion));
      // Comments and skipped events hold nothing once they have ended.
      if (unread[portion - 1] === NEWLINE && unread[portion - 2] === NEWLINE) meter.endMessage();
      else if (!events.output) await meter.count(portion);
      unread = unread.subarray(portion);
    }
  };

  return new ReadableStream({
    async pull(controller) {
      await readUntilEvent().finally(meter.endMessage);
      if (events.output) controller.enqueue(Buffer.from(events.output));
      events.output = '';
      if (!events.isOver) return;
      controller.close();
      await reader.cancel();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}

const CARRIAGE_RETURN = 13;
/** A server that ends each stream at once and says `retry: 0` would otherwise be asked again without a pause. */
const MIN_RETRY_MS = 100;
/** Counted for each line besides its text, so that an event of countless empty lines is over the limit too. */
const LINE_BYTES = 16;

/**
 * Reads an event stream before the SDK does, which would buffer an event of any size, and throw an error for each event
 * that is not a message. Messages are passed on repaired, and other data is dropped.
 */
class EventFilter {
  /** Takes any part of what `withPlainLineEnds` gave. */
  readonly lines: LineSplitter;
  /** The events that are ready for the SDK, as the text of an event stream. Empty it after reading. */
  output = '';
  /** Whether the stream has ended, or has to because the response to `id` is too large. */
  isOver = false;
  private fields: Partial<Record<'event' | 'id' | 'retry', string>> = {};
  private data: string[] = [];
  private size = 0;
  private endedInReturn = false;
  private isFirstLine = true;
  /** Whether the event's data has been passed on already, before the event ended. */
  private hasPassedData = false;

  constructor(
    private readonly limit: number,
    private readonly id: RequestId | undefined,
    private readonly hide: Hide,
  ) {
    this.lines = new LineSplitter(limit, {
      line: (text) => this.readLine(text),
      overflow: () => this.grow(Infinity),
      discarded: (found) => id === undefined && found !== undefined && this.passOversized(found),
    });
  }

  /** Turns the other line ends of an event stream, CRLF and CR, into LF. Give it each chunk once, in order. */
  withPlainLineEnds(chunk: Buffer): Buffer {
    if (chunk.length === 0 || !(this.endedInReturn || chunk.includes(CARRIAGE_RETURN))) return chunk;
    const text = chunk.toString('latin1');
    const rest = this.endedInReturn && text.startsWith('\n') ? text.slice(1) : text;
    this.endedInReturn = text.endsWith('\r');
    return Buffer.from(rest.replace(/\r\n?/g, '\n'), 'latin1');
  }

  /** For the end of the stream, whose last line may have no line end. */
  end(): void {
    this.lines.flush();
    this.isOver = true;
  }

  private readLine(given: string): void {
    const line = this.isFirstLine && given.startsWith('\uFEFF') ? given.slice(1) : given;
    this.isFirstLine = false;
    if (line === '') return this.endEvent();
    const colon = line.includes(':') ? line.indexOf(':') : line.length;
    const name = line.slice(0, colon);
    const value = line.slice(line[colon + 1] === ' ' ? colon + 2 : colon + 1);
    if (name === 'event' || name === 'id') this.fields[name] = value;
    else if (name === 'retry' && /^\d+$/.test(value))
      this.fields.retry = String(Math.min(Math.max(Number(value), MIN_RETRY_MS), MAX_DELAY_MS));
    else if (name === 'data' && this.grow(value.length + LINE_BYTES)) this.addData(value);
  }

  /** A line that is a whole message does not wait for the blank line after it, which some servers never send. */
  private addData(line: string): void {
    this.data.push(line);
    const message = this.data.length === 1 && this.isMessage ? this.tidied(this.data) : [];
    if (message.length === 0) return;
    this.endEvent(message);
    this.hasPassedData = true;
  }

  private get isMessage(): boolean {
    return (this.fields.event || 'message') === 'message';
  }

  /** Whether the event is still within the limit. */
  private grow(bytes: number): boolean {
    this.size += bytes;
    if (this.size <= this.limit) return true;
    this.data = [];
    if (this.id !== undefined) {
      this.passOversized(this.id);
      this.isOver = true;
    }
    return false;
  }

  private passOversized(id: RequestId): void {
    if (!this.isOver) this.output += `data: ${JSON.stringify(oversizedResponse(id))}\n\n`;
  }

  private endEvent(kept = this.isMessage ? this.tidied(this.data) : this.data): void {
    const { fields } = this;
    const hasData = this.data.length > 0 || this.hasPassedData;
    this.hasPassedData = false;
    this.fields = {};
    this.data = [];
    this.size = 0;
    // The SDK notes an event's id only if the event has a data line, be it an empty one.
    if (kept.length === 0 && hasData && fields.id !== undefined) kept.push('');
    if (kept.length === 0) delete fields.event;
    const lines = Object.entries(fields).map(([name, value]) => `${name}: ${value}\n`);
    if (kept.length > 0) lines.push(`data: ${kept.join('\ndata: ')}\n`);
    if (lines.length > 0 && !this.isOver) this.output += `${lines.join('')}\n`;
  }

  private tidied(data: string[]): string[] {
    const message = parseMessage(data.join('\n'));
    if (!isObject(message)) return [];
    try {
      return [JSON.stringify(repairServerMessage(message, this.hide))];
    } catch {
      // It nests too deeply to be written again. That must not end a stream that other calls share.
      return data;
    }
  }
}

/** Up to this size a message is read at once. */
export const SMALL_MESSAGE_BYTES = 64 * 1024;
const AT_ONCE = 16;

/**
 * Lets only a few large messages of one server be read at a time. A server that sends most of each response and then
 * stalls would otherwise have the app hold megabytes for every call. The others wait in the server's own buffers.
 */
export class LargeDownloads {
  private free = AT_ONCE;
  private readonly waiting: (() => void)[] = [];

  /** For the messages of one response, one after the other. */
  meter(): DownloadMeter {
    let bytes = 0;
    let hasTurn = false;
    return {
      count: async (more) => {
        if ((bytes += more) <= SMALL_MESSAGE_BYTES || hasTurn) return;
        if (this.free > 0) this.free--;
        else await new Promise<void>((resolve) => this.waiting.push(resolve));
        hasTurn = true;
      },
      endMessage: () => {
        if (hasTurn) (this.waiting.shift() ?? (() => this.free++))();
        [bytes, hasTurn] = [0, false];
      },
    };
  }
}

interface DownloadMeter {
  /** Resolves when more of the message may be read. */
  count(bytes: number): Promise<void>;
  /** Call it however the message ends. */
  endMessage(): void;
}
