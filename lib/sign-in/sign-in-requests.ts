import { randomBytes } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { keyOf, type RecordStore } from '../store/record.store.js';
import { cookiesIn } from '../support/credentials.js';
import type { Seal } from '../support/seal.js';
import { digest } from '../support/text.js';
import { PATHS, withQuery } from './addresses.js';
import { SignInRefusal } from './refusal.js';

/** What a client asks a user to allow. */
export interface SignInRequest {
  readonly client: {
    readonly id: string;
    /** The client has chosen it, unless it is one of `clients`. Show it as text. */
    readonly name: string;
    /** The host of its metadata document, if it has one. Unlike the name, that cannot be made up. */
    readonly host?: string;
  };
  /** Where the browser goes with the answer: a host, or for a program with a scheme of its own, that scheme too. */
  readonly redirectHost: string;
  /** Whether that is a program on the user's own device. Any such program can claim any name. */
  readonly isLocal: boolean;
  /** The URL of the endpoint that the client wants to use. */
  readonly resource: string;
  readonly scopes: string[];
}

/** A sign-in that has begun, as it is stored. */
export interface OpenRequest {
  readonly asks: SignInRequest;
  /** The digest of the cookie of the browser that began it. */
  readonly browser: string;
  readonly address: string;
  /** What `oidc-provider` needs in order to go on. */
  readonly interaction: { readonly jti: string };
}

/**
 * A ticket says, sealed, that a step of one sign-in has happened for a user. On the page behind `decorators`, the user
 * was `shown` the request, and has then `allowed` it. Every way ends with an `answer`, which has no user if it is no.
 */
type TicketKind = 'shown' | 'allowed' | 'answer';

export const OPEN_MS = 15 * 60_000;
/** The browser follows at once with any ticket but that in a form. */
const HAND_OVER_MS = 2 * 60_000;
const RANDOM = /^[\w-]{43}$/;

/**
 * The sign-ins that have begun. Each belongs to the browser that began it, by a cookie. Its id is no secret, and gives
 * nothing: a code is issued only to a browser that has both that cookie and the ticket with the user's answer.
 */
export class SignInRequests {
  private readonly cookieName: string;

  constructor(
    private readonly store: RecordStore,
    private readonly seal: Seal,
    private readonly origin: string,
  ) {
    // With this prefix, no other host of the domain can set the cookie. It needs HTTPS.
    this.cookieName = origin.startsWith('https:') ? '__Host-mcp-sign-in' : 'mcp-sign-in';
  }

  /** `cookie` is the value of `Set-Cookie`. A browser keeps the one that it has, so that its other tabs go on working. */
  async begin(
    request: Omit<OpenRequest, 'browser'>,
    headers: IncomingHttpHeaders,
  ): Promise<{ id: string; cookie: string }> {
    const id = random();
    const browser = this.browserIn(headers) ?? random();
    await this.store.set(keyOf('SignIn', id), { ...request, browser: digest(browser) }, OPEN_MS);
    const secure = this.origin.startsWith('https:') ? '; Secure' : '';
    const cookie = `${this.cookieName}=${browser}; Path=/; Max-Age=${OPEN_MS / 1000}; HttpOnly; SameSite=Lax${secure}`;
    return { id, cookie };
  }

  /** Rejects with a 404 if there is no such sign-in. */
  async get(id: unknown): Promise<OpenRequest> {
    const request = typeof id === 'string' && (await this.store.get<OpenRequest>(keyOf('SignIn', id)));
    if (request) return request;
    throw expired(404);
  }

  /** Like `get`, for a step in the browser. It has to be the browser that began the sign-in. */
  async getOwn(id: string, headers: IncomingHttpHeaders): Promise<OpenRequest> {
    const request = await this.store.get<OpenRequest>(keyOf('SignIn', id));
    if (!request) throw expired(400);
    if (request.browser === digest(this.browserIn(headers) ?? '')) return request;
    throw new SignInRefusal(
      403,
      'access_denied',
      'This sign-in was begun in another browser, or this one does not keep cookies. If somebody sent you the link, close this page. Otherwise connect again from your assistant.',
    );
  }

  /** Ends a sign-in. Of two requests that bring its answer, only one gets past this. */
  async close(id: string): Promise<void> {
    if (!(await this.store.take(keyOf('SignIn', id)))) throw expired(400);
  }

  ticket(kind: TicketKind, id: string, subject: string | undefined): string {
    const until = Date.now() + (kind === 'shown' ? OPEN_MS : HAND_OVER_MS);
    return this.seal.seal(`${kind} ${id}`, { subject, until });
  }

  /** The subject in a ticket. It throws for one that is forged, has expired, or is for another step or sign-in. */
  readTicket(kind: TicketKind, id: string, ticket: string | null): string | undefined {
    const content = this.seal.open<{ subject?: string; until: number }>(`${kind} ${id}`, ticket ?? '');
    if (content && content.until > Date.now()) return content.subject;
    throw expired(400);
  }

  /** Where the browser takes the user's answer. Without a subject, the answer is no. */
  answerUrl(id: string, subject: string | undefined): string {
    return withQuery(PATHS.finish, this.origin, { request: id, secret: this.ticket('answer', id, subject) });
  }

  private browserIn({ cookie = '' }: IncomingHttpHeaders): string | undefined {
    return cookiesIn(cookie).find(([name, value]) => name === this.cookieName && RANDOM.test(value))?.[1];
  }
}

function random(): string {
  return randomBytes(32).toString('base64url');
}

function expired(status: number): SignInRefusal {
  const message = 'This sign-in has expired, or is over already. Connect again from your assistant.';
  return new SignInRefusal(status, 'invalid_request', message);
}
