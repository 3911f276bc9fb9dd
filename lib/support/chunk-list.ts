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

  /** Text if all of them were text. */
  whole(): string | Buffer {
    return joined(this.batches.concat(this.recent));
  }
}

function joined(chunks: Chunk[]): string | Buffer {
  if (chunks.every((chunk) => typeof chunk === 'string')) return chunks.join('');
  return Buffer.concat(chunks.map((chunk) => (typeof chunk === 'string' ? Buffer.from(chunk) : chunk)));
}
