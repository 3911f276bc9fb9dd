import { EventEmitter } from 'node:events';
import { unescape } from 'node:querystring';
import type { Call } from '../../call/call.js';
import type { ToolResult } from '../../call/call.types.js';
import { maxResultBytes, resultTooLarge } from '../../call/failure.js';
import { invalidArguments } from '../../call/operation.js';
import { keysInPath, partsOf } from '../../client/connection/secrets.js';
import { FETCH_HEADERS, noticeClosedSockets, quickRequests } from '../../client/http/quick-post.js';
import type { HeaderValues } from '../../client/server-entry.js';
import { remoteFailure } from '../../client/tools/remote-result.js';
import { withMarkedArguments } from '../../protocol/long-integers.js';
import { type HttpRequest, RequestWriter } from '../../rest/request-writer.js';
import { type HttpResponse, readResponse, resultOf } from '../../rest/response-reader.js';
import { markersIn } from '../../rest/withheld-secrets.js';
import { bytesWithin } from '../../support/byte-streams.js';
import { isSecretName } from '../../support/credentials.js';
import { type JsonObject, toJsonText } from '../../support/json.js';
import { unmarkIntegers } from '../../support/long-integers.js';
import { quote } from '../../support/text.js';
import type { DeclaredOperation } from './document-operation.js';
import type { OperationTool } from './document-tools.js';

const DEFAULT_HEADERS = { ...FETCH_HEADERS, accept: 'application/json, */*;q=0.8' };
/** A proxy may decode a path and then resolve these steps, and so lead a request anywhere in the service. */
const RELATIVE_STEP = /(^|[/\\])\.\.?([/\\;]|$)/;
const PARAMETER = /\{[^{}]+\}/g;

/** Sends a tool's calls to its operation, at the entry's `url` and nowhere else. */
export class ServiceCaller {
  private readonly writer: RequestWriter;
  /** The segments of the other paths that a value could turn this one into, as `/users/me` beside `/users/{id}`. */
  private readonly rivals: RegExp[][];
  private readonly base: string;
  private readonly ownQuery: string;
  private readonly urlSecrets: readonly string[];

  constructor(
    private readonly tool: OperationTool,
    private readonly url: URL,
    requests: readonly Pick<DeclaredOperation, 'method' | 'path'>[],
  ) {
    const {
      method,
      paths: [{ path }],
    } = tool.operation;
    this.writer = new RequestWriter(tool.operation, jsonWithLongIntegers);
    this.rivals = requests.flatMap((other) =>
      other.method === method && isRival(other.path, path) ? [patternsOf(other.path)] : [],
    );
    this.base = url.origin + url.pathname.replace(/\/$/, '');
    this.ownQuery = url.search.slice(1);
    this.urlSecrets = [
      ...keysInPath(url),
      ...[...url.searchParams].flatMap(([name, value]) => (isSecretName(name) ? value : [])),
    ];
  }

  async call(given: JsonObject, own: HeaderValues = {}, call: Call): Promise<ToolResult> {
    const { operation, layout, restore } = this.tool;
    const args = restore ? (restore(given) as JsonObject) : given;
    const issues = layout.unlistedIn(args).concat(markersIn(args));
    if (issues.length > 0) throw invalidArguments(call, issues);
    const request = await this.writer.write(layout.split(args), call);
    this.refuseDetours(request, call);

    const headers: Record<string, string> = { ...DEFAULT_HEADERS, ...operation.constants };
    const secrets = [...this.urlSecrets];
    for (const [key, value] of Object.entries(own)) {
      const name = key.toLowerCase();
      if (value === undefined) continue;
      if (name in request.headers && !name.startsWith('content-'))
        throw invalidArguments(call, [{ path: [key], message: 'is set by the app. Leave it out' }]);
      headers[name] = value;
      if (isSecretName(name)) secrets.push(...partsOf(value));
    }
    const query = [this.ownQuery, request.query].filter(Boolean).join('&');
    const url = this.base + request.path + (query && `?${query}`);
    const response = await send(
      url,
      operation.method,
      { ...headers, ...request.headers },
      request.body,
      call,
    ).catch((error: unknown) => {
      throw remoteFailure(error, call);
    });
    return resultOf(await readResponse(response, call, secrets), call);
  }

  /** An argument must not lead to an operation that the entry has left out or restricted, or replace what the `url` has. */
  private refuseDetours({ path, segments, query }: HttpRequest, call: Call): void {
    const steps = this.rivals.length > 0 ? path.split('/').map((step) => unescape(step)) : [];
    const isTaken = this.rivals.some((rival) =>
      rival.every((pattern, index) => pattern.test(steps[index] as string)),
    );
    const issues = Object.entries(segments).flatMap(([name, segment]) => {
      const value = unescape(segment);
      const message = `with ${quote(value)}, the request leads to something other than this tool's operation`;
      return isTaken || RELATIVE_STEP.test(value) ? { path: [name], message } : [];
    });
    for (const key of this.ownQuery ? new URLSearchParams(query).keys() : [])
      if (this.url.searchParams.has(key))
        issues.push({ path: [key], message: 'is set by the app. Leave it out' });
    if (issues.length > 0) throw invalidArguments(call, issues);
  }
}

/** Whether one path could match the requests of another, and would then be preferred, since more of it is literal. */
function isRival(other: string, own: string): boolean {
  const [theirs, ours] = [other.split('/'), own.split('/')];
  const couldMatch = (step: string, index: number): boolean =>
    step === ours[index] || `${step}${ours[index]}`.includes('{');
  const literalLength = (path: string): number => path.replace(PARAMETER, '').length;
  return (
    theirs.length === ours.length && theirs.every(couldMatch) && literalLength(other) > literalLength(own)
  );
}

/** Many routers ignore case. Only the ends of a segment are compared, so that no value makes a pattern slow. */
function patternsOf(path: string): RegExp[] {
  return path.split('/').map((step) => {
    const texts = step.split(PARAMETER).map((text) => text.replace(/[^\w]/g, '\\$&'));
    return new RegExp(texts.length === 1 ? `^${texts[0]}$` : `^${texts[0]}.+${texts.at(-1)}$`, 'is');
  });
}

/** A service in another language takes a long integer as a number, with all its digits. */
function jsonWithLongIntegers(value: unknown): string {
  return unmarkIntegers(toJsonText(withMarkedArguments({ value }).value));
}

/** It follows no redirect, and never sends a request twice. */
async function send(
  url: string,
  method: string,
  headers: Record<string, string>,
  body: Buffer | undefined,
  call: Call,
): Promise<HttpResponse> {
  await noticeClosedSockets();
  call.throwIfAborted();
  const read = async (chunks: unknown): Promise<Buffer> => {
    const bytes = await bytesWithin((chunks ?? []) as AsyncIterable<Uint8Array>, maxResultBytes(call));
    if (!bytes) throw resultTooLarge(call);
    return bytes;
  };
  const undici = quickRequests();
  if (!undici) {
    const response = await fetch(url, { method, headers, body, redirect: 'manual', signal: call.signal });
    // `fetch` has undone the compression.
    const { 'content-encoding': _encoding, ...rest } = Object.fromEntries(response.headers);
    return { status: response.status, headers: rest, body: await read(response.body) };
  }
  // An emitter costs less than an `AbortSignal`. The call has a timeout of its own.
  const signal = new EventEmitter();
  call.onAbort(() => signal.emit('abort'));
  const response = await undici.request(url, {
    method,
    headers,
    body,
    signal,
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  return { status: response.statusCode, headers: response.headers, body: await read(response.body) };
}
