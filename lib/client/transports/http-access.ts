import { setImmediate } from 'node:timers/promises';
import {
  type FetchLike,
  type OAuthClientProvider,
  type RequestId,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import { maxResultBytes } from '../../tool/result-size.js';
import { messageOf } from '../../tool/tool.error.js';
import type { CallOptions } from '../../tool/tool.types.js';
import { Fault, FaultDetails } from '../fault.js';
import type { HttpServerEntry } from '../server-entry.js';
import { checkHeaders, type HeaderValues, withHeaders } from './entry-headers.js';
import type { Flight } from './flights.js';
import { capResponse, ENVELOPE_BYTES } from './oversized.js';
import { tidyMessage } from './tidy-message.js';

type Challenged = Pick<StreamableHTTPClientTransport, 'finishAuth'>;

/** How requests reach a server at a URL: with whose credentials, and how large an answer may be. */
export class HttpAccess {
  readonly url: URL;
  /** The transport that was last told to sign in. It knows the scope and the authorization server. */
  challenged?: Challenged;

  constructor(
    readonly entry: HttpServerEntry,
    private readonly limit: number,
  ) {
    this.url = new URL(entry.url);
  }

  /** Whether a 401 has sent a person to sign in, so that trying again is of no use. */
  get asksPerson(): boolean {
    return Boolean((this.entry.authProvider as Partial<OAuthClientProvider> | undefined)?.redirectUrl);
  }

  async headersFor(options: CallOptions): Promise<HeaderValues | undefined> {
    const { headers } = this.entry;
    return typeof headers === 'function' ? checkHeaders(await headers(options)) : headers;
  }

  /** A `fetch` for the messages of one call, or without a flight for those of the connection itself. */
  fetchFor(flight?: Flight, id?: RequestId): FetchLike {
    const limit = flight ? maxResultBytes(flight.call) + ENVELOPE_BYTES : this.limit;
    return async (url, init) => {
      const headers = this.isMcpRequest(url, init)
        ? flight
          ? flight.headers
          : await this.ownHeaders()
        : undefined;
      await noticeClosedSockets();
      const response = await fetch(
        url,
        headers ? { ...init, headers: withHeaders(init?.headers, headers) } : init,
      );
      const capped = await capResponse(response, limit, id);
      // Where the SDK reads a JSON answer. The events of a stream are tidied as they are counted.
      return Object.assign(capped, { json: async () => tidyMessage(JSON.parse(await capped.text())) });
    };
  }

  async finishAuth(params: URLSearchParams): Promise<void> {
    const { authProvider } = this.entry;
    await (this.challenged ?? new StreamableHTTPClientTransport(this.url, { authProvider })).finishAuth(
      params,
    );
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
      const cause = new FaultDetails(`For connecting and listing it gets {}, and threw: ${messageOf(error)}`);
      throw new Fault('refused', 'its headers function failed', { cause });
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
