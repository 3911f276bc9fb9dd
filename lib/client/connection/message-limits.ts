import type { JSONRPCErrorResponse, RequestId } from '@modelcontextprotocol/client';

/** The code of the error that a transport substitutes for a response over the size limit. */
export const OVERSIZED = -31413;

/** Extra room for the JSON-RPC message around a result. The exact limit is checked later, on the result alone. */
export const ENVELOPE_BYTES = 64 * 1024;

export function oversizedResponse(id: RequestId): JSONRPCErrorResponse {
  return { jsonrpc: '2.0', id, error: { code: OVERSIZED, message: 'The response is over the size limit.' } };
}

export const NEWLINE = 10;
const LINES_PER_TURN = 50;
const BYTES_PER_TURN = 256 * 1024;

/**
 * Says how much of a server's output to read before the event loop gets a turn. Node hands over megabytes in one go
 * when a server writes fast, and handling all their messages would keep the app's routes waiting.
 */
export class ReadThrottle {
  private lines = 0;
  private bytes = 0;

  /** How many bytes at the start of the chunk to read now. It is at least one, unless the chunk is empty. */
  portionOf(chunk: Buffer): number {
    let end = 0;
    while (end < chunk.length && this.lines < LINES_PER_TURN) {
      end = chunk.indexOf(NEWLINE, end) + 1 || chunk.length;
      this.lines++;
    }
    this.bytes += end;
    return end;
  }

  /** Call this after each portion. If it is true, wait for the next turn before reading on. */
  mustPause(): boolean {
    if (this.lines < LINES_PER_TURN && this.bytes < BYTES_PER_TURN) return false;
    this.lines = this.bytes = 0;
    return true;
  }
}
