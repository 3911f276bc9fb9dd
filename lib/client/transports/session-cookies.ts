import type { FetchLike } from '@modelcontextprotocol/client';

const MAX_COOKIES = 16;

/**
 * The cookies by which a load balancer keeps a session on the replica that holds it. They go only with the requests
 * of a session, so that a new session, or a server that has none, can reach any replica.
 */
export class SessionCookies {
  private readonly pairs = new Map<string, string>();

  constructor(private readonly url: URL) {}

  /** Sends a request to the server's own origin, and notes the cookies of its response. */
  async fetch(send: FetchLike, url: string | URL, init: RequestInit): Promise<Response> {
    const response = await send(url, this.pairs.size > 0 ? this.withCookies(url, init) : init);
    for (const cookie of response.headers.getSetCookie()) {
      const [pair = ''] = cookie.split(';');
      const name = nameOf(pair);
      if (!name) continue;
      if (pair.trim() === `${name}=`) this.pairs.delete(name);
      else if (this.pairs.has(name) || this.pairs.size < MAX_COOKIES) this.pairs.set(name, pair.trim());
    }
    return response;
  }

  private withCookies(url: string | URL, init: RequestInit): RequestInit {
    const headers = new Headers(init.headers);
    // HTTP+SSE has its session in the URL that messages are posted to.
    if (!headers.has('mcp-session-id') && String(url) === this.url.href) return init;
    const own = headers.get('cookie')?.split(/;\s*/) ?? [];
    const ownNames = own.map(nameOf);
    const added = [...this.pairs].flatMap(([name, pair]) => (ownNames.includes(name) ? [] : [pair]));
    headers.set('cookie', [...own, ...added].join('; '));
    return { ...init, headers };
  }
}

function nameOf(pair: string): string {
  return pair.slice(0, Math.max(pair.indexOf('='), 0)).trim();
}
