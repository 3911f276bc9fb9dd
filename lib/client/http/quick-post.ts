import type { IncomingHttpHeaders } from 'node:http';
import { pipeline, type Readable, type Transform } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import type { FetchLike } from '@modelcontextprotocol/client';
import type { Dispatcher } from 'undici';
import { cached } from '../../support/collections.js';
import { ignore } from '../../support/waiting.js';
import { SMALL_MESSAGE_BYTES } from './capped-response.js';
import loadHttpPackages from './http-packages.cjs';

/** What `fetch` would add. Some firewalls refuse a request without a user agent. */
export const FETCH_HEADERS = { 'user-agent': 'node', 'accept-encoding': 'gzip' };
const DECODERS = new Map<unknown, () => Transform>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);
const JSON_TYPE = 'application/json';
const PLAIN_JSON = /^application\/json(;|$)/;
const WITHOUT_BODY = [204, 205, 304];

/** Where Node's `fetch` finds its dispatcher from Node 26 on. The one that our copy of undici finds there has no HTTP/2. */
const NEWER_DISPATCHER =
  parseInt(process.versions.undici ?? '') >= 8 && Symbol.for('undici.globalDispatcher.2');

type RequestOptions = Omit<Dispatcher.RequestOptions, 'origin' | 'path'> & { dispatcher?: Dispatcher };

let undici: ReturnType<typeof loadHttpPackages> | undefined;

/** A dispatcher's own `request` is used where it has one, since one major version of undici cannot drive another's. */
function request(url: string | URL, options: RequestOptions): Promise<Dispatcher.ResponseData> {
  undici ??= loadHttpPackages();
  const {
    dispatcher = NEWER_DISPATCHER ? (Reflect.get(globalThis, NEWER_DISPATCHER) as Dispatcher) : undefined,
  } = options;
  if (!dispatcher?.request) return undici.request(url, options);
  const { origin, pathname, search } = new URL(url);
  return dispatcher.request({ ...options, origin, path: pathname + search });
}

/**
 * Undici's own interface, unless the app has replaced `fetch`, as mocks and some proxies do, and so must see each call.
 * Only the source text tells Node's `fetch` from one that was put in place before this package was imported.
 */
export function quickRequests(): typeof request | undefined {
  return isFetchNodes() ? request : undefined;
}

const verdicts = new WeakMap<typeof fetch, boolean>();

function isFetchNodes(): boolean {
  return cached(verdicts, fetch, () => String(fetch).includes("require('internal/deps/undici/undici')"));
}

/** A copy of a request's options, with the entry's `dispatcher` if it has one. */
export function withDispatcher<Init extends object>(
  init: Init | undefined,
  { dispatcher }: { dispatcher?: object },
): Init {
  return (dispatcher ? { ...init, dispatcher } : { ...init }) as Init;
}

/** What to post a call's messages with. */
export function fetchForCalls(): FetchLike {
  return isFetchNodes() ? quickPost : fetch;
}

/**
 * A POST through undici's own interface, which more than halves the CPU time of a call. It uses the same dispatcher as
 * `fetch`, and so the same sockets and proxy. It follows no redirect, since the SDK does that itself.
 */
const quickPost: FetchLike = async (url, init = {}) => {
  // On Node 20, it is slow to add to an object that a spread has made.
  const sent: Record<string, string> = Object.assign({}, FETCH_HEADERS);
  for (const [name, value] of init.headers as Headers) if (name !== 'host') sent[name] = value;
  const answer = await request(url, {
    method: 'POST',
    headers: sent,
    body: init.body as string,
    signal: init.signal,
    dispatcher: init.dispatcher as never,
    // The call has a timeout of its own.
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  const { statusCode: status, headers: given, body } = answer;
  body.on('error', ignore);
  const isSmall = !given['content-encoding'] && Number(given['content-length']) <= SMALL_MESSAGE_BYTES;
  if (status === 200 && isSmall && PLAIN_JSON.test(String(given['content-type'])))
    return smallJsonResponse(given, await body.text());

  const headers = new Headers();
  for (const name in given) for (const value of valuesOf(given[name])) headers.append(name, value);
  const decoder = DECODERS.get(headers.get('content-encoding')?.toLowerCase())?.();
  const stream = webStreamOf(decoder ? pipeline(body, decoder, ignore) : body);
  return new Response(WITHOUT_BODY.includes(status) ? null : stream, { status, headers });
};

/** A small JSON answer needs neither a web stream nor `Headers`, and the SDK reads no more of it than this. */
function smallJsonResponse(given: IncomingHttpHeaders, text: string): Response {
  const headers = {
    // The SDK would parse a type's parameters, which is slow, and then use none of them.
    get: (name: string) => (name === 'content-type' ? JSON_TYPE : valuesOf(given[name]).join(', ') || null),
    getSetCookie: () => valuesOf(given['set-cookie']),
  };
  return { ok: true, status: 200, headers, body: null, text: () => Promise.resolve(text) } as Response;
}

function valuesOf(header: string | string[] = []): string[] {
  return typeof header === 'string' ? [header] : header;
}

/** On Node 20, `Readable.toWeb` throws an uncaught error when data arrives after a cancellation. */
function webStreamOf(source: Readable): ReadableStream<Uint8Array> {
  const chunks = source[Symbol.asyncIterator]() as AsyncIterator<Uint8Array>;
  return new ReadableStream({
    async pull(controller) {
      const next = await chunks.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: () => void source.destroy(),
  });
}

/**
 * A server may close an idle socket while the app is busy. Until Node has polled again, `fetch` would write to it,
 * and the call would count as lost though it never arrived. From an I/O callback, that poll is two turns away.
 */
export async function noticeClosedSockets(): Promise<void> {
  await setImmediate();
  await setImmediate();
}
