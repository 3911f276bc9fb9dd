const MAX_HELD = 1000;
/** About what ioredis keeps for a command, besides its text. */
const COMMAND_BYTES = 1024;

export interface Message {
  readonly text: string;
  readonly bytes: number;
  /** Counts up in the order of publishing. */
  readonly number: number;
}

/** The latest messages that could not be published, in their order. It keeps 1,000, and fewer if they are large. */
export class Backlog {
  private readonly held: Message[] = [];
  private bytes = 0;
  private numbered = 0;

  constructor(private readonly maxBytes: number) {}

  get first(): Message | undefined {
    return this.held[0];
  }

  messageOf(text: string): Message {
    return { text, bytes: Buffer.byteLength(text) + COMMAND_BYTES, number: this.numbered++ };
  }

  /** Returns false if a message was dropped. One that fails late goes before the newer ones that are held already. */
  add(message: Message): boolean {
    const { held } = this;
    const isLast = message.number > (held.at(-1)?.number ?? -1);
    held.splice(isLast ? held.length : held.findIndex(({ number }) => number > message.number), 0, message);
    this.bytes += message.bytes;
    const count = held.length;
    while (held.length > MAX_HELD || (this.bytes > this.maxBytes && held.length > 1)) this.removeFirst();
    return held.length === count;
  }

  removeFirst(): void {
    this.bytes -= this.held.shift()?.bytes ?? 0;
  }
}
