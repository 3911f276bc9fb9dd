import {
  type AuthProvider,
  type OAuthClientProvider,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { assertMethods } from '../../support/errors.js';
import { ignore, settlesWithin } from '../../support/waiting.js';

type Holder = { _authProvider?: AuthProvider };

// Checked once, on import, since each request has a transport of its own. These two transports are never started.
for (const Kind of [StreamableHTTPClientTransport, SSEClientTransport]) {
  const authProvider = { tokens: ignore, clientInformation: ignore } as unknown as OAuthClientProvider;
  const { _authProvider } = new Kind(new URL('http://probe.invalid'), { authProvider }) as unknown as Holder;
  assertMethods(_authProvider, '@modelcontextprotocol/client', `${Kind.name}._authProvider`, [
    'token',
    'onUnauthorized',
  ]);
}

/**
 * Lets the requests that find a token expired share one renewal. In the SDK each would spend the same refresh token.
 * Where refresh tokens rotate, all but the first would fail, and the SDK would delete the tokens.
 */
export class TokenRenewals {
  private readonly byToken = new Map<string | undefined, Promise<void>>();
  private finished = 0;

  /** A renewal that takes longer than `timeoutMs` may never end, so no more requests join it. */
  constructor(private readonly timeoutMs: number) {}

  /** Makes a transport share its renewals. The SDK's step after a 401 is private, so this wraps `_authProvider`. */
  attachTo<Attached extends Transport>(transport: Attached): Attached {
    const holder = transport as Holder;
    const own = holder._authProvider;
    if (!own?.onUnauthorized) return transport;
    let sent: { token?: string; after: number } = { after: 0 };
    holder._authProvider = {
      token: async () => (sent = { after: this.finished, token: await own.token() }).token,
      onUnauthorized: (context) => {
        const { token, after } = sent;
        return this.share(token, async () => {
          // Some providers make a new token on every call, so a different token alone does not prove a renewal.
          const isRenewed = this.finished > after && (await own.token()) !== token;
          if (!isRenewed) await own.onUnauthorized?.(context);
        });
      },
    };
    return transport;
  }

  private share(expired: string | undefined, renew: () => Promise<void>): Promise<void> {
    const running = this.byToken.get(expired);
    if (running) return running;
    const renewal = renew()
      .catch((error: unknown) => {
        // The SDK throws the same for one call's missing scope, which is not the end of the sign-in.
        throw error instanceof UnauthorizedError ? Object.assign(error, { status: 401 }) : error;
      })
      .finally(() => this.finished++);
    this.byToken.set(expired, renewal);
    void settlesWithin(this.timeoutMs, renewal.catch(ignore)).then(() => this.byToken.delete(expired));
    return renewal;
  }
}
