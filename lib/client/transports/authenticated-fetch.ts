import { setImmediate } from 'node:timers/promises';
import {
  extractWWWAuthenticateParams,
  type FetchLike,
  type OAuthClientProvider,
  type RequestId,
  StreamableHTTPClientTransport,
  type StreamableHTTPClientTransportOptions,
  type Transport,
} from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import type { Caller, CallOptions } from '../../call/call.types.js';
import { maxResultBytes } from '../../call/failure.js';
import { type Hide, tidyMessage } from '../../protocol/repair-server-message.js';
import { messageOf } from '../../support/errors.js';
import { ConnectionError, PrivateDetails } from '../connection.error.js';
import {
  checkHeaders,
  DEFAULT_CONNECT_TIMEOUT_MS,
  type HeaderValues,
  type HttpServerEntry,
} from '../server-entry.js';
import { sendPastDraining } from './draining-replica.js';
import { withHeaders } from './entry-headers.js';
import { rateLimitOf } from './http-refusal.js';
import { LargeDownloads } from './large-downloads.js';
import { capResponse, ENVELOPE_BYTES } from './oversized.js';
import type { PendingCall } from './pending-calls.js';
import { fetchForCalls } from './quick-post.js';
import { keysInPath, queryValuesOf, withoutSecrets, withPlainEscapes } from './secrets.js';
import { SentCredentials } from './sent-credentials.js';
import { SessionCookies } from './session-cookies.js';
import { TokenRenewals } from './token-renewals.js';

type AuthTransport = Pick<StreamableHTTPClientTransport, 'finishAuth'>;

/** Makes the HTTP requests to one server: adds the right caller's credentials, and limits the size of responses. */
export class AuthenticatedFetch {
  readonly url: URL;
  /**
   * The last transport that got an `UnauthorizedError`. Only it knows the scope and authorization server that
   * `finishAuth` needs.
   */
  unauthorizedTransport?: AuthTransport;
  private readonly downloads = new LargeDownloads();
  private readonly sent = new SentCredentials();
  private wantsScope = false;
  private readonly renewals: TokenRenewals;
  /** None if callers have headers of their own, since a cookie could then sign one in as another. */
  private readonly cookies?: SessionCookies;

  constructor(
    readonly entry: HttpServerEntry,
    private readonly limit: number,
    private readonly user?: { readonly caller: Caller },
  ) {
    this.url = new URL(entry.url);
    if (typeof entry.headers !== 'function') this.cookies = new SessionCookies(this.url);
    this.renewals = new TokenRenewals(entry.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS);
  }

  /**
   * Whether the `authProvider` redirects a person to sign in. After a 401, retrying is then useless until they
   * have.
   */
  get hasInteractiveSignIn(): boolean {
    return Boolean((this.entry.authProvider as Partial<OAuthClientProvider> | undefined)?.redirectUrl);
  }

  /** Whether the last denial was surely about an OAuth token: there is none, or the server wants another scope. */
  async needsAnotherToken(): Promise<boolean> {
    const provider = this.entry.authProvider;
    return provider !== undefined && 'tokens' in provider && (this.wantsScope || !(await provider.tokens()));
  }

  /** Creates one of the SDK's transports, with the entry's `authProvider`. */
  open<Opened extends Transport>(
    Kind: new (url: URL, options: StreamableHTTPClientTransportOptions) => Opened,
    options: StreamableHTTPClientTransportOptions = {},
  ): Opened {
    return this.renewals.joinedBy(new Kind(this.url, { ...options, authProvider: this.entry.authProvider }));
  }

  /** Rejects when the call is cut short, so that a `headers` function that hangs does not keep the call in flight. */
  headersForCall(call: Call): Promise<HeaderValues | undefined> {
    return new Promise((resolve, reject) => {
      call.onAbort(reject);
      this.headersFor(call.options).then(resolve, reject);
    });
  }

  private async headersFor(options: CallOptions): Promise<HeaderValues | undefined> {
    const { headers } = this.entry;
    return typeof headers === 'function' ? checkHeaders(await headers(options)) : headers;
  }

  /** A `fetch` for the messages of one call. Without `pending`, it is for the connection's own, such as pings. */
  fetchFor(pending?: PendingCall, id?: RequestId): FetchLike {
    const limit = pending ? maxResultBytes(pending.call) + ENVELOPE_BYTES : this.limit;
    return async (url, init) => {
      const isMcp = this.isMcpRequest(url, init);
      const headers = isMcp ? (pending ? pending.headers : await this.connectionHeaders()) : undefined;
      const withoutCredentials = this.sent.note(init, headers);
      const hide: Hide = (text) => this.withoutKeysOfUrl(withoutCredentials(text));
      const sender = pending && url === this.url && init?.method === 'POST' ? fetchForCalls() : fetch;
      const send = async (request: RequestInit): Promise<Response> => {
        await noticeClosedSockets();
        const cookies = isMcp ? this.cookies : undefined;
        const response = await (cookies?.fetch(sender, url, request) ?? sender(url, request));
        return capResponse(response, limit, id, hide, this.downloads);
      };
      const request = headers ? { ...init, headers: withHeaders(init?.headers, headers) } : (init ?? {});
      const capped = await (request.method === 'POST'
        ? sendPastDraining(send, request, pending?.call)
        : send(request));
      if (isMcp && (capped.status === 401 || capped.status === 403))
        this.wantsScope = extractWWWAuthenticateParams(capped).error === 'insufficient_scope';
      const rateLimit = isMcp && rateLimitOf(capped);
      if (rateLimit) {
        await capped.body?.cancel();
        throw rateLimit;
      }
      const text = capped.text.bind(capped);
      // The SDK reads a body through `text` or `json`, so tidy it there. `capResponse` tidies the events of a
      // stream.
      if (!capped.ok) return Object.assign(capped, { text: () => text().then(withPlainEscapes).then(hide) });
      return Object.assign(capped, { json: async () => tidyMessage(JSON.parse(await text()), hide) });
    };
  }

  async finishAuth(params: URLSearchParams): Promise<void> {
    await (this.unauthorizedTransport ?? this.open(StreamableHTTPClientTransport)).finishAuth(params);
    this.unauthorizedTransport = undefined;
  }

  private withoutKeysOfUrl(text: string): string {
    const rest = withoutSecrets(text, queryValuesOf(this.url), '[query]');
    return withoutSecrets(rest, keysInPath(this.url), '[path]');
  }

  /** The SDK also talks to authorization servers with this `fetch`, and they must not get the headers. */
  private isMcpRequest(url: string | URL, init?: RequestInit): boolean {
    return (
      (url === this.url || new URL(url).origin === this.url.origin) &&
      !(init?.body instanceof URLSearchParams)
    );
  }

  private connectionHeaders(): Promise<HeaderValues | undefined> {
    return this.headersFor(this.user?.caller ?? {}).catch((error: unknown) => {
      const cause = new PrivateDetails(
        `For connecting and listing it gets ${this.user ? 'the last caller' : '{}'}, and threw: ${messageOf(error)}`,
      );
      throw new ConnectionError('refused', 'its headers function failed', { cause });
    });
  }
}

/**
 * A server may close an idle socket while the app is busy. Until Node has polled again, `fetch` would write to it,
 * and the call would count as lost though it never arrived. From an I/O callback, that poll is two turns away.
 */
async function noticeClosedSockets(): Promise<void> {
  await setImmediate();
  await setImmediate();
}
