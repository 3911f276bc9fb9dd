import { randomUUID } from 'node:crypto';
import { type IncomingHttpHeaders, maxHeaderSize } from 'node:http';
import { hasIdempotencyKey, IDEMPOTENCY_KEY } from '../../call/call-options.js';
import type { Call } from '../../call/call.js';
import { originalOf, peek, syntheticRequest, withAdditionsOf } from '../../call/caller.js';
import { invalidArguments } from '../../call/operation.js';
import { ToolError } from '../../call/tool.error.js';
import type { Route } from '../../nest/controller-route.js';
import { isObject, type JsonObject, toJson, toJsonText } from '../../support/json.js';
import { quote } from '../../support/text.js';
import type { AppServer, InnerResponse } from './app-server.js';
import type { RequestParts } from './input-layout.js';
import { queryFieldOf, type QueryReading, QueryString } from './query-string.js';
import type { PathTemplate, RouteAddress } from './route-address.js';
import type { RouteCall, RouteRequest } from './route-call.js';

/** Query parsers silently drop the pairs after this many. */
const MAX_PAIRS = 1000;
/** The statuses with which a request is refused for a header that it lacks. */
const LACKS_HEADER = [400, 412, 422, 428];
/** However they are encoded, a router reads these as a relative step or as a missing segment. */
const NO_SEGMENTS = ['', '.', '..'];

/** Headers that describe the MCP message, its response or its connection, and not the route's request. */
const MESSAGE_HEADERS =
  /^(:|mcp-|content-|if-|(accept|accept-encoding|connection|digest|expect|keep-alive|last-event-id|range|te|trailer|transfer-encoding|upgrade|x-http-method|x-http-method-override|x-method-override)$)/i;

/** A route's response, and how far its request got. `notice` says how the request differed from the arguments. */
export type RouteResponse = InnerResponse & Pick<RouteCall, 'outcome'> & { readonly notice?: string };

/** Sends a tool's calls to its route. */
export class RouteCaller {
  constructor(
    private readonly server: AppServer,
    private readonly route: Route,
    private readonly method: string,
    private readonly address: RouteAddress,
    private readonly pathFields: ReadonlyMap<string, unknown>,
    private readonly readings: ReadonlyMap<string, QueryReading>,
  ) {}

  /** Sends a request that ends once it has passed the route's guards. It must not use up the call's `Idempotency-Key`. */
  async check(parts: RequestParts, call: Call): Promise<RouteResponse> {
    const response = await this.send(parts, call, {});
    if (response.outcome === 'admitted' || !LACKS_HEADER.includes(response.status)) return response;
    if (!hasIdempotencyKey(originalOf(call.request))) return response;
    // A middleware or a guard may require the header, so try again with a throwaway key.
    call.isCounted ||= response.outcome === 'arrived';
    return this.send(parts, call, { key: randomUUID() });
  }

  /** Sends the request, and throws if something other than the route has taken it. `check` is for the method above. */
  async send(parts: RequestParts, call: Call, check?: { key?: string }): Promise<RouteResponse> {
    const isCheck = check !== undefined;
    const { route, method, server } = this;
    const { request, auth } = call.options;
    call.throwIfAborted();
    const { template, values } = this.choosePath(parts.path, call);
    const query = this.queryOf(parts.query, call);
    const { path, url } = urlOf(template, values, query, call);
    const hasPathValues = template.names.length > 0;
    if (hasPathValues && server.router.isTaken(method, path, () => template.fill()))
      throw divertedError(call, values);

    const headers = headersOf(request);
    if (check) {
      headers['cache-control'] = 'no-cache';
      if (check.key) headers[IDEMPOTENCY_KEY] = check.key;
      else delete headers[IDEMPOTENCY_KEY];
    }
    this.address.setHeaders(headers);
    const isText = typeof parts.body === 'string';
    const body =
      parts.body === undefined ? undefined : Buffer.from(isText ? parts.body : toJsonText(parts.body));
    if (body) {
      headers['content-type'] = `${isText ? 'text/plain' : 'application/json'}; charset=utf-8`;
      headers['content-length'] = String(body.length);
    }
    const session = isCheck ? undefined : SharedSession.of(request);
    const routeCall: RouteCall = {
      route,
      query,
      params: template.isAmbiguous ? values : undefined,
      isCheck,
      caller: { request, auth },
      onArrival: (inner) => {
        session?.onArrival(inner);
        followCaller(call, inner);
      },
      onAdmission: () => call.admit(),
    };
    const response = await server
      .send({ method, url, headers, body, routeCall }, call)
      .catch((error: unknown) => {
        if (!routeCall.outcome && call.failure?.code === 'TIMEOUT') warnOfHeldResource(call);
        throw error;
      });
    if (session) await session.reloadIfChanged();

    if (routeCall.outcome === 'diverted') throw divertedError(call, values);
    // An argument must not let the caller read what answers ahead of Nest's guards, such as a static file server.
    if (!routeCall.outcome && (hasPathValues || isCheck) && response.status < 300) {
      throw new ToolError(
        `${call.operation.displayName} did not reach its route. With these arguments, something else in the app, such as a cache in middleware, answered the request ahead of the route's guards, and may have acted on it.`,
      );
    }
    return {
      status: response.status,
      headers: response.headers,
      body: response.body,
      outcome: routeCall.outcome,
    };
  }

  private queryOf(values: JsonObject, call: Call): QueryString {
    const fields = Object.keys(values).map((name) => {
      const field = queryFieldOf(name, values[name], this.readings.get(name));
      if (field) return field;
      const message = 'the route cannot read this value from a URL. A comma in an item may be why';
      throw invalidArguments(call, [{ path: [name], message }]);
    });
    return new QueryString(fields);
  }

  /** The longest form of the path for which there are values. */
  private choosePath(
    given: JsonObject,
    call: Call,
  ): { template: PathTemplate; values: Record<string, string> } {
    // A parameter of the global prefix, such as a tenant, is the caller's own. No argument can set it.
    const { request } = call.options;
    const callers = isObject(request) && isObject(request.params) ? request.params : {};
    const valueOf = (name: string): unknown =>
      (this.pathFields.has(name) ? given : callers)[name] ?? undefined;
    const { templates } = this.address;
    const template = templates.find(({ names }) => names.every((name) => valueOf(name) !== undefined));
    if (template) {
      const values: Record<string, string> = {};
      for (const name of template.names) values[name] = segmentOf(name, valueOf(name), call);
      return { template, values };
    }
    const missing = templates.at(-1)?.names.filter((name) => valueOf(name) === undefined) ?? [];
    const ofPrefix = missing.find((name) => !this.pathFields.has(name));
    if (!ofPrefix)
      throw invalidArguments(
        call,
        missing.map((name) => ({ path: [name], message: 'is required' })),
      );
    throw new ToolError(
      `${call.operation.displayName} was not run: its global prefix has the parameter "${ofPrefix}", and the caller's request.params does not.`,
    );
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

function segmentOf(name: string, given: unknown, call: Call): string {
  const value = typeof given === 'object' ? toJson(given) : given;
  if (typeof value !== 'object' && !NO_SEGMENTS.includes(String(value))) return String(value);
  const message = 'is part of a URL, so it must be a number, or text other than "", "." and ".."';
  throw invalidArguments(call, [{ path: [name], message }]);
}

/** Builds the URL, within the limits that a client on the network would meet. */
function urlOf(
  template: PathTemplate,
  values: Record<string, string>,
  query: QueryString,
  call: Call,
): { path: string; url: string } {
  let path: string, url: string;
  try {
    path = template.fill(values);
    url = path + query.toString();
  } catch {
    throw invalidArguments(call, [{ message: 'some text has half of a Unicode character' }]);
  }
  if (url.length <= maxHeaderSize && query.pairs.length <= MAX_PAIRS) return { path, url };
  const message = `they do not fit in a URL, which holds ${maxHeaderSize} characters and ${MAX_PAIRS} values. Send fewer`;
  throw invalidArguments(call, [{ message }]);
}

function divertedError(call: Call, values: Record<string, string>): ToolError {
  const issues = Object.entries(values).map(([name, value]) => ({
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

type Done = (error?: unknown) => void;

/** What `express-session` and `@fastify/session` have in common. */
interface Session {
  reload(done: Done): void;
  save(done?: Done): void;
}

/**
 * Keeps the MCP request from overwriting the session that a route has changed. Each of the two requests loads the same
 * session, and the MCP request saves it last, which would undo a sign-out, for example.
 */
class SharedSession {
  private inner?: RouteRequest;
  private before?: string;

  private constructor(private readonly outer: { session: Session }) {}

  /** `undefined` for a caller without a stored session. */
  static of(request: unknown): SharedSession | undefined {
    const session = peek(request, 'session');
    const isStored = isObject(session) && typeof session.reload === 'function';
    return isStored ? new SharedSession(request as unknown as { session: Session }) : undefined;
  }

  onArrival(inner: RouteRequest): void {
    this.inner = inner;
    this.before = stateOf(inner.session);
  }

  /** Reloads the caller's session if the route has changed it. If the route has destroyed it, it is not saved again. */
  async reloadIfChanged(): Promise<void> {
    if (!this.inner || stateOf(this.inner.session) === this.before) return;
    const { session } = this.outer;
    const isGone = await new Promise((resolve) => session.reload(resolve));
    if (isGone) Object.defineProperty(session, 'save', { value: (done?: Done) => done?.() });
  }
}

/** A session as text, for comparing. The cookie is left out, since its expiry changes with every request. */
function stateOf(session: unknown): string {
  const { cookie: _cookie, ...data } = Object(session) as Record<string, unknown>;
  return toJsonText([Object(session).id ?? Object(session).sessionId, data]);
}
