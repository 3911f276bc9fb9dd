import type { RequestId } from '@modelcontextprotocol/client';
import { type Hide, parseMessage, tidyMessage } from '../../protocol/repair-server-message.js';
import { LineSplitter } from '../../support/byte-streams.js';
import { isObject } from '../../support/json.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';

const CARRIAGE_RETURN = 13;
/** A server that ends each stream at once and says `retry: 0` would otherwise be asked again without a pause. */
const MIN_RETRY_MS = 100;
/** Counted for each line besides its text, so that an event of countless empty lines is over the limit too. */
const LINE_BYTES = 16;

export interface EventListener {
  /** A whole event, as the text of an event stream. */
  event(text: string): void;
  /** An event has passed the limit. The rest of it will be thrown away as it comes. */
  overflow(): void;
  /** The JSON-RPC id of an event that was thrown away, if it was found. */
  discarded(id: RequestId): void;
}

/**
 * Reads an event stream ahead of the SDK, which would hold an event of any size, and throw an error for each one
 * that is no message. Passes on the events that are worth its while, tidied.
 */
export class EventFilter {
  private readonly lines: LineSplitter;
  private fields: Partial<Record<'event' | 'id' | 'retry', string>> = {};
  private data: string[] = [];
  private size = 0;
  private endedInReturn = false;
  private isFirstLine = true;
  /** Whether the event's data has gone ahead of its other fields. */
  private hasPassedData = false;

  constructor(
    private readonly limit: number,
    private readonly hide: Hide,
    private readonly listener: EventListener,
  ) {
    this.lines = new LineSplitter(limit, {
      line: (text) => this.readLine(text),
      overflow: () => this.grow(Infinity),
      discarded: (id) => id !== undefined && listener.discarded(id),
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

  /** Takes any part of what `withPlainLineEnds` gave. */
  push(bytes: Buffer): void {
    this.lines.push(bytes);
  }

  /** For the end of the stream, whose last line may have no line end. */
  end(): void {
    this.lines.flush();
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
    const fitted = this.size <= this.limit;
    this.size += bytes;
    if (this.size <= this.limit) return true;
    this.data = [];
    if (fitted) this.listener.overflow();
    return false;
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
    if (lines.length > 0) this.listener.event(`${lines.join('')}\n`);
  }

  private tidied(data: string[]): string[] {
    const message = parseMessage(data.join('\n'));
    if (!isObject(message)) return [];
    try {
      return [JSON.stringify(tidyMessage(message, this.hide))];
    } catch {
      // It nests too deeply to be written again. That must not end a stream that other calls share.
      return data;
    }
  }
}
