import type { RequestId } from '@modelcontextprotocol/server';
import { parseJson } from './json.js';

const NEWLINE = 10;
const EDGE_BYTES = 256;
const NOTHING: Buffer = Buffer.alloc(0);
const ID = String.raw`"id"\s*:\s*(-?\d+|"[^"\\]*")`;
const TEXT_MEMBER = String.raw`"\w+"\s*:\s*"[^"\\]*"`;
const ID_AT_START = new RegExp(String.raw`^(?:data:)?\s*\{\s*(?:${TEXT_MEMBER}\s*,\s*)*${ID}\s*[,}]`);
const ID_AT_END = new RegExp(String.raw`${ID}(?:\s*,\s*${TEXT_MEMBER})*\s*\}\s*$`);

interface LineListener {
  line(text: string): void;
  /** A line has passed the limit. The rest of it will be thrown away as it comes. */
  overflow?(): void;
  /** A line over the limit has ended. `id` is its JSON-RPC id, if that was found near its start or end. */
  discarded(id: RequestId | undefined): void;
}

/** Splits a byte stream into lines. A line over `limit` bytes is discarded, so that it cannot exhaust memory. */
export class LineSplitter {
  /** The start of the unfinished line. One growing buffer, since a list of tiny chunks would cost far more than its bytes. */
  private held = NOTHING;
  private size = 0;
  /** The last bytes so far of a line that is over the limit. Its id is looked for in these, and in its first bytes. */
  private tail?: Buffer;

  constructor(
    private readonly limit: number,
    private readonly listener: LineListener,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      if (this.size === 0 && end - start <= this.limit)
        this.listener.line(chunk.toString('utf8', start, end));
      else {
        this.add(chunk.subarray(start, end));
        this.endLine();
      }
      start = end + 1;
    }
    if (start < chunk.length) this.add(chunk.subarray(start));
  }

  /** Emits the last line, if the input ended without a newline. */
  flush(): void {
    if (this.size > 0) this.endLine();
  }

  private add(part: Buffer): void {
    const { size, tail } = this;
    this.size += part.length;
    if (this.size <= this.limit) return this.append(part, size);

    const before = this.held.subarray(0, size);
    this.held = Buffer.concat([before, part], Math.min(this.size, EDGE_BYTES));
    const end = [(tail ?? before).subarray(-EDGE_BYTES), part.subarray(-EDGE_BYTES)];
    this.tail = Buffer.concat(end).subarray(-EDGE_BYTES);
    if (!tail) this.listener.overflow?.();
  }

  private append(part: Buffer, at: number): void {
    if (this.size > this.held.length) {
      const larger = Buffer.allocUnsafe(Math.min(2 * this.size, this.limit));
      this.held.copy(larger, 0, 0, at);
      this.held = larger;
    }
    part.copy(this.held, at);
  }

  private endLine(): void {
    const { held, size, tail } = this;
    this.held = NOTHING;
    this.size = 0;
    this.tail = undefined;
    if (!tail) return this.listener.line(held.toString('utf8', 0, size));
    const id = (ID_AT_START.exec(String(held)) ?? ID_AT_END.exec(String(tail)))?.[1];
    this.listener.discarded(id === undefined ? undefined : (parseJson(id) as RequestId | undefined));
  }
}

export type Chunk = string | Uint8Array;

const BATCH = 1024;

/** Gathers the chunks of one value. They are joined in batches, since a tiny chunk takes far more memory than its bytes. */
export class ChunkList {
  bytes = 0;
  private readonly batches: Chunk[] = [];
  private readonly recent: Chunk[] = [];

  add(chunk: Chunk): void {
    this.bytes += Buffer.byteLength(chunk);
    if (this.recent.push(chunk) === BATCH) this.batches.push(joined(this.recent.splice(0)));
  }

  /** All chunks joined: a string if all of them were strings, and else a Buffer. */
  whole(): string | Buffer {
    return joined(this.batches.concat(this.recent));
  }
}

function joined(chunks: Chunk[]): string | Buffer {
  if (chunks.every((chunk) => typeof chunk === 'string')) return chunks.join('');
  return Buffer.concat(chunks.map((chunk) => (typeof chunk === 'string' ? Buffer.from(chunk) : chunk)));
}

/** All the bytes of a stream. If it has more than `limit`, it is ended, and the result is `undefined`. */
export async function bytesWithin(
  source: AsyncIterable<Uint8Array>,
  limit: number,
): Promise<Buffer | undefined> {
  const chunks = new ChunkList();
  for await (const chunk of source) {
    chunks.add(chunk);
    if (chunks.bytes > limit) return undefined;
  }
  return chunks.bytes > 0 ? (chunks.whole() as Buffer) : Buffer.alloc(0);
}
