import { setImmediate } from 'node:timers/promises';
import {
  type FetchLike,
  type OAuthClientProvider,
  type RequestId,
  StreamableHTTPClientTransport,
  type StreamableHTTPClientTransportOptions,
  type Transport,
} from '@modelcontextprotocol/client';
import type { CallOptions } from '../../call/call.types.js';
import { maxResultBytes } from '../../call/result-size.js';
import { messageOf } from '../../support/errors.js';
import { ConnectionError, PrivateDetails } from '../connection.error.js';
import { DEFAULT_CONNECT_TIMEOUT_MS, type HttpServerEntry } from '../server-entry.js';
import { checkHeaders, credentialsIn, type HeaderValues, withHeaders } from './entry-headers.js';
import { capResponse, ENVELOPE_BYTES } from './oversized.js';
import type { PendingCall } from './pending-calls.js';
import { withoutSecrets } from './secrets.js';
import { type Hide, tidyMessage } from './tidy-message.js';
import { TokenRenewals } from './token-renewals.js';

type Challenged = Pick<StreamableHTTPClientTransport, 'finishAuth'>;

/** How requests reach a server at a URL: with whose credentials, and how large an answer may be. */
export class AuthenticatedFetch {
  readonly url: URL;
  /** The transport that was last told to sign in. It knows the scope and the authorization server. */
  challenged?: Challenged;
  private readonly renewals: TokenRenewals;

  constructor(
    readonly entry: HttpServerEntry,
    private readonly limit: number,
  ) {
    this.url = new URL(entry.url);
    this.renewals = new TokenRenewals(entry.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS);
  }

  /** Whether a 401 has sent a person to sign in, so that trying again is of no use. */
  get asksPerson(): boolean {
    return Boolean((this.entry.authProvider as Partial<OAuthClientProvider> | undefined)?.redirectUrl);
  }

  /** One of the SDK's transports, with the entry's `authProvider`. */
  open<Opened extends Transport>(
    Kind: new (url: URL, options: StreamableHTTPClientTransportOptions) => Opened,
    options: StreamableHTTPClientTransportOptions = {},
  ): Opened {
    return this.renewals.joinedBy(new Kind(this.url, { ...options, authProvider: this.entry.authProvider }));
  }

  async headersFor(options: CallOptions): Promise<HeaderValues | undefined> {
    const { headers } = this.entry;
    return typeof headers === 'function' ? checkHeaders(await headers(options)) : headers;
  }

  /** A `fetch` for the messages of one call, or without a flight for those of the connection itself. */
  fetchFor(pending?: PendingCall, id?: RequestId): FetchLike {
    const limit = pending ? maxResultBytes(pending.call) + ENVELOPE_BYTES : this.limit;
    return async (url, init) => {
      const headers = this.isMcpRequest(url, init)
        ? pending
          ? pending.headers
          : await this.ownHeaders()
        : undefined;
      await noticeClosedSockets();
      const response = await fetch(
        url,
        headers ? { ...init, headers: withHeaders(init?.headers, headers) } : init,
      );
      const hide: Hide = (text) => withoutSecrets(text, credentialsIn(init?.headers, headers), '[header]');
      const capped = await capResponse(response, limit, id, hide);
      const text = capped.text.bind(capped);
      // Where the SDK reads an answer. The events of a stream are tidied as they are counted.
      if (!capped.ok) return Object.assign(capped, { text: () => text().then(hide) });
      return Object.assign(capped, { json: async () => tidyMessage(JSON.parse(await text()), hide) });
    };
  }

  async finishAuth(params: URLSearchParams): Promise<void> {
    await (this.challenged ?? this.open(StreamableHTTPClientTransport)).finishAuth(params);
    this.challenged = undefined;
  }

  /** The SDK also talks to authorization servers with this `fetch`, and they must not get the headers. */
  private isMcpRequest(url: string | URL, init?: RequestInit): boolean {
    return (
      (url === this.url || new URL(url).origin === this.url.origin) &&
      !(init?.body instanceof URLSearchParams)
    );
  }

  private ownHeaders(): Promise<HeaderValues | undefined> {
    return this.headersFor({}).catch((error: unknown) => {
      const cause = new PrivateDetails(
        `For connecting and listing it gets {}, and threw: ${messageOf(error)}`,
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
