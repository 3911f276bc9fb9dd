import { setTimeout as sleep } from 'node:timers/promises';
import type { Call } from '../../call/call.js';
import { NOT_RUN, type NotRunReason } from '../../protocol/not-run.js';
import { Backoff } from '../../support/backoff.js';
import { isObject, parseJson } from '../../support/json.js';
import { ConnectionError } from '../connection.error.js';

const MAX_SENDS = 12;
const FIRST_PAUSE_MS = 13;
const LONGEST_PAUSE_MS = 660;

/**
 * Sends a POST, and sends it again while draining replicas turn it away, for about three seconds. `Retry-After` is
 * not waited for: behind a balancer, the next replica is ready now.
 */
export async function sendPastDraining(
  send: (init: RequestInit) => Promise<Response>,
  init: RequestInit,
  call?: Call,
): Promise<Response> {
  let response = await send(init);
  if (response.status !== 503) return response;
  const deadline = performance.now() + patienceOf(call);
  const backoff = new Backoff(FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
  for (let sends = 1; ; sends++) {
    // Any other 503 may come from a proxy that gave up on a running tool.
    const reason = await reasonOf(response);
    // Sending a large request again at once would only add to the load.
    if (call && reason === 'too-busy') throw new ConnectionError('refused', 'it is too busy');
    if (reason !== 'shutting-down') return response;
    const pause = backoff.nextDelayMs();
    const mayRetry = sends < MAX_SENDS && performance.now() + pause < deadline;
    if (mayRetry) await sleep(pause, undefined, { signal: init.signal ?? undefined });
    if (call && (!mayRetry || call.failure)) throw new ConnectionError('refused', 'it is shutting down');
    if (!mayRetry) return response;
    // A balancer of TCP connections would take the same socket to the same replica every time.
    const headers = new Headers(init.headers);
    headers.set('connection', 'close');
    response = await send({ ...init, headers });
  }
}

/** Less than the call's timeout, so that it fails with `UNAVAILABLE`, which says that it did not run. */
function patienceOf(call?: Call): number {
  if (!call) return Infinity;
  // A call that is past its first timeout has had that restarted, by progress or a question.
  return 0.8 * (call.timeLeftMs > 0 ? call.timeLeftMs : call.timeoutMs);
}

async function reasonOf(response: Response): Promise<NotRunReason | undefined> {
  if (response.status !== 503 || !response.headers.get('content-type')?.includes('json')) return undefined;
  const body = parseJson(await response.clone().text());
  const data = isObject(body) && isObject(body.error) ? body.error.data : undefined;
  return isObject(data) ? (data[NOT_RUN] as NotRunReason | undefined) : undefined;
}
