import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { credentialOf } from '../../call/app-credential.js';
import { hasIdempotencyKey, IDEMPOTENCY_KEY } from '../../call/call-options.js';
import type { Call } from '../../call/call.js';
import { originalOf, syntheticRequest, withAdditionsOf } from '../../call/caller.js';
import { invalidArguments } from '../../call/operation.js';
import { ToolError } from '../../call/tool.error.js';
import type { Route } from '../../nest/controller-route.js';
import type { RequestParts } from '../../rest/input-layout.js';
import { type HttpRequest, RequestWriter } from '../../rest/request-writer.js';
import type { HttpResponse } from '../../rest/response-reader.js';
import { isObject, type JsonObject } from '../../support/json.js';
import { quote } from '../../support/text.js';
import type { AppServer } from './app-server.js';
import type { RouteAddress } from './route-address.js';
import type { RouteCall, RouteRequest } from './route-call.js';
import type { RouteDescription } from './route-description.js';
import { type QueryField, queryFieldOf, type QueryReading, queryReadings } from './route-query.js';
import { SharedSession } from './shared-session.js';

/** The statuses with which a request is refused for a header that it lacks. */
const LACKS_HEADER = [400, 412, 422, 428];
const URI_TOO_LONG = 414;

/** Headers that describe the MCP message, its response or its connection, and not the route's request. */
const MESSAGE_HEADERS =
  /^(:|mcp-|content-|if-|(accept|accept-encoding|connection|digest|expect|keep-alive|last-event-id|range|te|trailer|transfer-encoding|upgrade|x-http-method|x-http-method-override|x-method-override)$)/i;

/** A route's response, and how far its request got. */
export type RouteResponse = HttpResponse & Pick<RouteCall, 'outcome' | 'thrown'>;

/** Sends a tool's calls to its route, as their callers. */
export class RouteCaller {
  private readonly writer: RequestWriter;
  private readonly readings: ReadonlyMap<string, QueryReading>;
  /** The parameters of the global prefix, such as a tenant. They are the caller's own, and no argument can set one. */
  private readonly ofPrefix: readonly string[];
  private readonly typeToParse?: string;

  constructor(
    private readonly server: AppServer,
    private readonly route: Route,
    private readonly description: RouteDescription,
    private readonly address: RouteAddress,
  ) {
    const { method, fields, body, $defs } = description;
    const paths = address.templates;
    this.writer = new RequestWriter({ method, paths, fields, body, $defs });
    this.readings = queryReadings(description);
    this.typeToParse = description.needsParsedBody ? body?.mediaType : undefined;
    this.ofPrefix = paths[0]?.names.filter((name) => !fields.path.has(name)) ?? [];
  }

  /** Sends a request that ends once it has passed the route's guards. It must not use up the call's `Idempotency-Key`. */
  async check(parts: RequestParts, call: Call): Promise<RouteResponse> {
    const response = await this.send(parts, call, {});
    if (response.outcome === 'admitted' || !LACKS_HEADER.includes(response.status)) return response;
    const isArgument = Object.keys(parts.header).some((name) => name.toLowerCase() === IDEMPOTENCY_KEY);
    if (!isArgument && !hasIdempotencyKey(originalOf(call.request))) return response;
    // A middleware or a guard may require the header, so try again with a throwaway key.
    call.isCounted ||= response.outcome === 'arrived';
    return this.send(parts, call, { key: randomUUID() });
  }

  /** Sends the request, and throws if something other than the route has taken it. `check` is for the method above. */
  async send(parts: RequestParts, call: Call, check?: { key?: string }): Promise<RouteResponse> {
    const isCheck = check !== undefined;
    const {
      route,
      server,
      description: { method },
    } = this;
    const { request, auth } = call.options;
    const { query, structures } = this.queryOf(parts.query, call);
    const path = this.ofPrefix.length > 0 ? this.withPrefixValues(parts.path, call) : parts.path;
    const writing = this.writer.write({ path, query, header: parts.header, body: parts.body }, call);
    const written = writing instanceof Promise ? await writing : writing;
    call.throwIfAborted();
    const { template } = written;
    const hasPathValues = template.names.length > 0;
    if (hasPathValues && server.router.isTaken(method, written.path, () => template.fill()))
      throw this.tooLongError(written, call) ?? divertedError(call, written);

    const headers = this.headersFor(written, call);
    if (check) {
      headers['cache-control'] = 'no-cache';
      if (check.key) headers[IDEMPOTENCY_KEY] = check.key;
      else delete headers[IDEMPOTENCY_KEY];
    }
    const session = isCheck ? undefined : SharedSession.of(request);
    const routeCall: RouteCall = {
      route,
      structures,
      typeToParse: written.body?.length && !isCheck ? this.typeToParse : undefined,
      params: template.isAmbiguous ? valuesIn(written) : undefined,
      isCheck,
      caller: { request, auth },
      onArrival: (inner) => {
        session?.onArrival(inner);
        followCaller(call, inner);
      },
      onAdmission: () => call.admit(),
    };
    const url = written.query ? `${written.path}?${written.query}` : written.path;
    const response = await server
      .send({ method, url, headers, body: written.body, routeCall }, call)
      .catch((error: unknown) => {
        if (!routeCall.outcome && call.failure?.code === 'TIMEOUT') warnOfHeldResource(call);
        throw error;
      });
    if (session) await session.reloadIfChanged();

    const { outcome, thrown } = routeCall;
    const { status } = response;
    const tooLong = (!outcome || outcome === 'diverted') && this.tooLongError(written, call, status);
    if (tooLong) throw tooLong;
    if (outcome === 'diverted') throw divertedError(call, written);
    // An argument must not let the caller read what answers ahead of Nest's guards, such as a static file server.
    if (!outcome && (hasPathValues || isCheck) && status < 300) {
      throw new ToolError(
        `${call.operation.displayName} did not reach its route. With these arguments, something else in the app, such as a cache in middleware, answered the request ahead of the route's guards, and may have acted on it.`,
      );
    }
    return { status, headers: response.headers, body: response.body, outcome, thrown };
  }

  /** The query in the form that the route reads back as it was meant. */
  private queryOf(given: JsonObject, call: Call): { query: JsonObject; structures: QueryField[] } {
    const query: JsonObject = {};
    const structures: QueryField[] = [];
    for (const name in given) {
      const field = queryFieldOf(name, given[name], this.readings.get(name));
      const message = 'the route cannot read this value from a URL. A comma in an item may be why';
      if (!field) throw invalidArguments(call, [{ path: [name], message }]);
      if (field.pairs) structures.push(field);
      // An empty list is not in the URL, and reaches the route only by being restored.
      if (field.pairs?.length !== 0) query[name] = field.value;
    }
    return { query, structures };
  }

  private withPrefixValues(given: JsonObject, { options: { request }, operation }: Call): JsonObject {
    const callers = isObject(request) && isObject(request.params) ? request.params : {};
    const needed = this.address.templates.at(-1)?.names;
    const missing = this.ofPrefix.find((name) => (callers[name] ?? null) === null && needed?.includes(name));
    if (!missing)
      return { ...given, ...Object.fromEntries(this.ofPrefix.map((name) => [name, callers[name]])) };
    throw new ToolError(
      `${operation.displayName} was not run: its global prefix has the parameter "${missing}", and the caller's request.params does not.`,
    );
  }

  private headersFor(written: HttpRequest, call: Call): IncomingHttpHeaders {
    const headers = headersOf(call.options.request);
    const credential = credentialOf(call.options);
    for (const name in written.headers) {
      if (credential?.covers(name))
        throw invalidArguments(call, [
          { path: [name], message: "is set by the caller's sign-in. Leave it out" },
        ]);
      headers[name] = written.headers[name];
    }
    this.address.setHeaders(headers);
    return headers;
  }

  /** A router that finds a value too long answers 414, or goes on as if the route were not there. */
  private tooLongError(written: HttpRequest, call: Call, status?: number): ToolError | undefined {
    const { maxParamLength: most } = this.server.router;
    const [[name, value] = []] = Object.entries(valuesIn(written)).sort(
      ([, a], [, b]) => b.length - a.length,
    );
    if (!name || !value || (status !== URI_TOO_LONG && value.length <= (most ?? Infinity))) return undefined;
    const message = `is too long for the router. It has ${value.length} characters, which is more than maxParamLength${most ? ` (${most})` : ''}`;
    return invalidArguments(call, [{ path: [name], message }]);
  }
}

/** Makes the user whom the route's middleware and guards sign in the call's user, also if a later guard refuses. */
function followCaller(call: Call, inner: RouteRequest): void {
  const { request, auth, skipGuards } = call.options;
  call.enterGuards(() => ({
    request: withAdditionsOf(inner, request ?? syntheticRequest({ auth })),
    auth,
    skipGuards,
  }));
}

function warnOfHeldResource({ operation, runtime }: Call): void {
  runtime.log.warn(
    `${operation.displayName} timed out before its request had reached the route. If a middleware holds a transaction or a connection, it holds one for the MCP request too, and may be waiting for itself. Keep it off the endpoint, as in consumer.apply(TransactionMiddleware).exclude('mcp').`,
  );
}

/** The values in a request's path, as a router gives them. */
function valuesIn({ segments }: HttpRequest): Record<string, string> {
  return Object.fromEntries(Object.entries(segments).map(([name, segment]) => [name, unescape(segment)]));
}

function divertedError(call: Call, written: HttpRequest): ToolError {
  const issues = Object.entries(valuesIn(written)).map(([name, value]) => ({
    path: [name],
    message: `with ${quote(value)}, the request leads to something other than this tool's route`,
  }));
  if (issues.length > 0) return invalidArguments(call, issues);
  return new ToolError(`${call.operation.displayName} was not run: another route takes its requests.`);
}

/** The headers with which a caller's request enters a route. */
function headersOf(request: unknown): IncomingHttpHeaders {
  const given = isObject(request) && isObject(request.headers) ? request.headers : {};
  const headers: IncomingHttpHeaders = { host: String(given[':authority'] ?? 'localhost') };
  for (const key in given) {
    const value = given[key];
    if (value === undefined || value === null || MESSAGE_HEADERS.test(key)) continue;
    headers[key.toLowerCase()] = Array.isArray(value) ? value.map(String) : String(value);
  }
  headers.accept = 'application/json, */*;q=0.8';
  return headers;
}
