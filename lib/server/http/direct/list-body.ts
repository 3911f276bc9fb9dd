import type { RequestId } from '@modelcontextprotocol/server';
import type { Exchange } from '../exchange.js';

/** For what comes before the result, which holds the request's id. */
const ROOM = 128;
const MAX_SPARES = 16;

/** The response to `tools/list`, written out once. Its copies are used again: a new one costs more than sending it. */
export class ListBody {
  private readonly tail: Buffer;
  private readonly spares: Buffer[] = [];

  constructor(result: object) {
    this.tail = Buffer.from(`${JSON.stringify(result)}}`);
  }

  send(exchange: Exchange, id: RequestId): PromiseLike<void> | void {
    const { tail, spares } = this;
    const head = Buffer.from(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`);
    if (head.length > ROOM) return exchange.send(200, Buffer.concat([head, tail]));

    const copy = spares.pop() ?? Buffer.concat([Buffer.alloc(ROOM), tail]);
    const body = copy.subarray(ROOM - head.length);
    head.copy(body);
    exchange.onClose(() => spares.length < MAX_SPARES && spares.push(copy));
    return exchange.send(200, body);
  }
}
