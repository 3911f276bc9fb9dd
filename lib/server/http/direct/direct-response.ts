import { acceptedBy, sendAnswer, sendNoAnswer } from '../accept.js';
import type { EventStream } from '../event-stream.js';
import type { Exchange } from '../exchange.js';

/** The response to one direct call. It is JSON, unless the call has something to say ahead of its answer. */
export class DirectResponse {
  /** Resolves once the response has begun. */
  readonly begun: Promise<void>;
  private begin!: (sending?: PromiseLike<void> | void) => void;
  private reject!: (error: Error) => void;
  private stream?: EventStream;
  private isOver = false;

  constructor(private readonly exchange: Exchange) {
    this.begun = new Promise((resolve, reject) => {
      this.begin = resolve;
      this.reject = reject;
    });
  }

  get takesOnlyJson(): boolean {
    return acceptedBy(this.exchange) === 'json';
  }

  /** Sends a notification or a request, which a client that takes only JSON does not get. */
  sendAhead(message: object): void {
    if (this.isOver || this.takesOnlyJson) return;
    const json = JSON.stringify(message);
    (this.stream ??= this.exchange.openStream()).sendJson(json);
    this.begin();
  }

  /** Without an answer, the call was cancelled. A stream has its status already, and keeps it. */
  end(answer?: object, status = 200): void {
    const { exchange, stream } = this;
    const json = answer && JSON.stringify(answer);
    this.isOver = true;
    if (stream) {
      if (json) stream.sendJson(json);
      stream.end();
    } else if (!json) this.begin(sendNoAnswer(exchange));
    else this.begin(status === 200 ? sendAnswer(exchange, json) : exchange.send(status, json));
  }

  /** For a fault of our own, which the endpoint answers if the response has not begun. */
  fail(error: Error): void {
    this.isOver = true;
    if (this.stream) this.stream.cutOff();
    else this.reject(error);
  }
}
