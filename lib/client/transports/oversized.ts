import type { JSONRPCErrorResponse, RequestId } from '@modelcontextprotocol/client';
import { LineSplitter } from '../../support/line-splitter.js';
import { type Hide, tidyEventLine } from './tidy-message.js';

/** The code of the error that a transport substitutes for a response over the size limit. */
export const OVERSIZED = -31413;

/** Extra room for the JSON-RPC message around a result. The exact limit is checked later, on the result alone. */
export const ENVELOPE_BYTES = 64 * 1024;

export function oversizedResponse(id: RequestId): JSONRPCErrorResponse {
  return { jsonrpc: '2.0', id, error: { code: OVERSIZED, message: 'The response is over the size limit.' } };
}

/**
 * Limits an HTTP response, or each event of a stream, to `limit` bytes. An oversized response to the request `id`
 * stops the download. A shared stream (no `id`) loses only the oversized event.
 */
export async function capResponse(
  response: Response,
  limit: number,
  id: RequestId | undefined,
  hide: Hide,
): Promise<Response> {
  const { body, headers } = response;
  if (!body) return response;
  if (headers.get('content-type')?.startsWith('text/event-stream')) {
    return new Response(capEvents(body.getReader(), limit, id, hide), response);
  }
  const length = headers.has('content-encoding') ? NaN : Number(headers.get('content-length') ?? NaN);
  if (length <= limit) return response;

  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > limit || length > limit)
      return Response.json(oversizedResponse(id ?? ''), { status: response.status });
    chunks.push(chunk);
  }
  return new Response(Buffer.concat(chunks), response);
}

function capEvents(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  limit: number,
  id: RequestId | undefined,
  hide: Hide,
): ReadableStream {
  let passed = '';
  let eventSize = 0;
  let overflowed = false;
  const replace = (of: RequestId | undefined): void => {
    if (of !== undefined) passed += `\n\ndata: ${JSON.stringify(oversizedResponse(of))}\n\n`;
  };
  const lines = new LineSplitter(limit, {
    line: (text) => {
      eventSize = text.length > 1 ? eventSize + text.length : 0;
      if (eventSize > limit) overflowed = true;
      else passed += `${tidyEventLine(text, hide)}\n`;
    },
    overflow: () => (overflowed = true),
    discarded: (found) => id === undefined && replace(found),
  });

  return new ReadableStream({
    async pull(controller) {
      let over = false;
      while (!passed && !over) {
        const { done, value } = await reader.read();
        if (done) lines.flush();
        else lines.push(Buffer.from(value.buffer, value.byteOffset, value.length));
        over = done;
        if (overflowed && id !== undefined) {
          replace(id);
          await reader.cancel();
          over = true;
        }
      }
      if (passed) controller.enqueue(Buffer.from(passed));
      passed = '';
      if (over) controller.close();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
