import type { RequestId } from '@modelcontextprotocol/server';
import { mapInTurns } from '../../../support/turns.js';
import type { ToolCallback } from '../../../tool/tool.types.js';
import { sendAnswer } from '../accept.js';
import type { Exchange } from '../exchange.js';

/** For what comes before the result, which holds the request's id. */
const ROOM = 128;
const MAX_SPARES = 16;

/** The response to `tools/list`, written out once. Its copies are used again: a new one costs more than sending it. */
export class ListBody {
  private readonly spares: Buffer[] = [];

  private constructor(private readonly tail: Buffer) {}

  /** `rest` is what the result has besides the tools. */
  static async of(
    tools: readonly ToolCallback[],
    entryOf: (tool: ToolCallback) => object,
    rest: object,
  ): Promise<ListBody> {
    let count = 0;
    const entries = await mapInTurns(tools, (tool) =>
      Buffer.from(`${count++ > 0 ? ',' : ''}${JSON.stringify(entryOf(tool))}`),
    );
    const empty = JSON.stringify({ tools: [], ...rest });
    const [before, after] = [empty.slice(0, empty.indexOf(']')), `${empty.slice(empty.indexOf(']'))}}`];
    return new ListBody(Buffer.concat([Buffer.from(before), ...entries, Buffer.from(after)]));
  }

  send(exchange: Exchange, id: RequestId): PromiseLike<void> | void {
    const { tail, spares } = this;
    const head = Buffer.from(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`);
    if (head.length > ROOM) return sendAnswer(exchange, Buffer.concat([head, tail]));

    const copy = spares.pop() ?? Buffer.concat([Buffer.alloc(ROOM), tail]);
    const body = copy.subarray(ROOM - head.length);
    head.copy(body);
    exchange.onClose(() => spares.length < MAX_SPARES && spares.push(copy));
    return sendAnswer(exchange, body);
  }
}
