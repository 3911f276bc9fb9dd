import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const pipelined = new WeakMap<Socket, Set<ServerResponse>>();

/**
 * Makes sure that a response emits `close`. Node forgets one that still waits behind another when their connection
 * ends, so a client that pipelines requests and leaves would keep its share of every limit for ever.
 */
export function ensureClose(response: ServerResponse): void {
  if (response.socket !== null || response.destroyed) return;
  const { socket } = response.req;
  if (socket.destroyed) return abandon(response);
  const waiting = pipelined.get(socket) ?? new Set();
  if (!pipelined.has(socket)) socket.once('close', () => waiting.forEach(abandon));
  pipelined.set(socket, waiting.add(response));
  response.once('socket', () => waiting.delete(response));
}

function abandon(response: ServerResponse): void {
  response.destroyed = true;
  response.emit('close');
}

/** Whether a response has emitted `close`, or is about to. In HTTP/2, only its stream knows. */
export function isClosed(response: ServerResponse & { stream?: { destroyed: boolean } }): boolean {
  return response.destroyed || response.stream?.destroyed === true;
}
