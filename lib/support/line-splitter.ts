import type { RequestId } from '@modelcontextprotocol/server';
import { parseJson } from './json.js';

const NEWLINE = 10;
const EDGE_BYTES = 256;
const ID = String.raw`"id"\s*:\s*(-?\d+|"[^"\\]*")`;
const TEXT_MEMBER = String.raw`"\w+"\s*:\s*"[^"\\]*"`;
const ID_AT_START = new RegExp(String.raw`^(?:data:)?\s*\{\s*(?:${TEXT_MEMBER}\s*,\s*)*${ID}`);
const ID_AT_END = new RegExp(String.raw`${ID}(?:\s*,\s*${TEXT_MEMBER})*\s*\}\s*$`);

export interface LineListener {
  line(text: string): void;
  /** A line has passed the limit. The rest of it will be thrown away as it comes. */
  overflow?(): void;
  /** A line over the limit has ended. `id` is its JSON-RPC id, if that was found near its start or end. */
  discarded(id: RequestId | undefined): void;
}

/** Splits a byte stream into lines. A line over `limit` bytes is discarded, so that it cannot exhaust memory. */
export class LineSplitter {
  private parts: Buffer[] = [];
  private size = 0;
  private edges?: { head: Buffer; tail: Buffer };

  constructor(
    private readonly limit: number,
    private readonly listener: LineListener,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.add(chunk.subarray(start, end));
      this.endLine();
      start = end + 1;
    }
    if (start < chunk.length) this.add(chunk.subarray(start));
  }

  /** Emits the last line, if the input ended without a newline. */
  flush(): void {
    if (this.size > 0) this.endLine();
  }

  private add(part: Buffer): void {
    this.size += part.length;
    if (this.edges) {
      this.edges.tail = Buffer.concat([this.edges.tail, part.subarray(-EDGE_BYTES)]).subarray(-EDGE_BYTES);
      return;
    }
    this.parts.push(part);
    if (this.size <= this.limit) return;
    const whole = Buffer.concat(this.parts);
    this.parts = [];
    this.edges = {
      head: Buffer.from(whole.subarray(0, EDGE_BYTES)),
      tail: Buffer.from(whole.subarray(-EDGE_BYTES)),
    };
    this.listener.overflow?.();
  }

  private endLine(): void {
    const { parts, edges } = this;
    this.parts = [];
    this.size = 0;
    this.edges = undefined;
    if (!edges) return this.listener.line(String(parts.length === 1 ? parts[0] : Buffer.concat(parts)));
    const id = (ID_AT_START.exec(String(edges.head)) ?? ID_AT_END.exec(String(edges.tail)))?.[1];
    this.listener.discarded(id === undefined ? undefined : (parseJson(id) as RequestId | undefined));
  }
}
