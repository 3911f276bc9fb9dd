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

export interface DownloadMeter {
  /** Resolves when more of the message may be read. */
  count(bytes: number): Promise<void>;
  /** Call it however the message ends. */
  endMessage(): void;
}
