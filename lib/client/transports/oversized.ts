import { setImmediate } from 'node:timers/promises';
import type { JSONRPCErrorResponse, RequestId } from '@modelcontextprotocol/client';
import type { Hide } from '../../protocol/repair-server-message.js';
import { EventFilter } from './event-filter.js';
import { type DownloadMeter, LargeDownloads, SMALL_MESSAGE_BYTES } from './large-downloads.js';
import { NEWLINE, ReadPace } from './read-pace.js';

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
  downloads = new LargeDownloads(),
): Promise<Response> {
  const { body, headers } = response;
  if (!body) return response;
  if (headers.get('content-type')?.toLowerCase().startsWith('text/event-stream')) {
    return new Response(capEvents(body.getReader(), limit, id, hide, downloads.meter()), response);
  }
  const length = headers.has('content-encoding') ? NaN : Number(headers.get('content-length') ?? NaN);
  if (length <= Math.min(limit, SMALL_MESSAGE_BYTES)) return response;

  const chunks: Uint8Array[] = [];
  let size = 0;
  const meter = downloads.meter();
  try {
    for await (const chunk of body as AsyncIterable<Uint8Array>) {
      size += chunk.length;
      if (size > limit || length > limit)
        return Response.json(oversizedResponse(id ?? ''), { status: response.status });
      chunks.push(chunk);
      await meter.count(chunk.length);
    }
  } finally {
    meter.endMessage();
  }
  return new Response(Buffer.concat(chunks), response);
}

function capEvents(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  limit: number,
  id: RequestId | undefined,
  hide: Hide,
  meter: DownloadMeter,
): ReadableStream {
  let passed = '';
  let isOver = false;
  let unread: Buffer = Buffer.alloc(0);
  const pace = new ReadPace();
  const replace = (of: RequestId): void =>
    void (passed += `data: ${JSON.stringify(oversizedResponse(of))}\n\n`);
  const events = new EventFilter(limit, hide, {
    event: (text) => isOver || (passed += text),
    overflow: () => {
      if (id === undefined || isOver) return;
      replace(id);
      isOver = true;
    },
    discarded: (found) => id === undefined && replace(found),
  });

  const readUntilEvent = async (): Promise<void> => {
    while (!passed && !isOver) {
      if (pace.takeBreak()) await setImmediate();
      if (unread.length === 0) {
        const { done, value } = await reader.read();
        if (done) {
          events.end();
          isOver = true;
        } else unread = events.withPlainLineEnds(Buffer.from(value.buffer, value.byteOffset, value.length));
      }
      const portion = pace.portionOf(unread);
      events.push(unread.subarray(0, portion));
      // Comments and skipped events hold nothing once they have ended.
      if (unread[portion - 1] === NEWLINE && unread[portion - 2] === NEWLINE) meter.endMessage();
      else if (!passed) await meter.count(portion);
      unread = unread.subarray(portion);
    }
  };

  return new ReadableStream({
    async pull(controller) {
      await readUntilEvent().finally(meter.endMessage);
      if (passed) controller.enqueue(Buffer.from(passed));
      passed = '';
      if (!isOver) return;
      controller.close();
      await reader.cancel();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
