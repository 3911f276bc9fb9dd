import { type AuthProvider, type Transport, UnauthorizedError } from '@modelcontextprotocol/client';

/**
 * Has the requests that find a token expired share one renewal. In the SDK each would spend the same refresh
 * token, and where those rotate, all but the first would fail and wipe the sign-in.
 */
export class TokenRenewals {
  private readonly byToken = new Map<string | undefined, Promise<void>>();

  /** The SDK adapts an OAuth provider itself, and keeps the step after a 401 private. */
  joinedBy<Joined extends Transport>(transport: Joined): Joined {
    const holder = transport as { _authProvider?: AuthProvider };
    const own = holder._authProvider;
    if (!own?.onUnauthorized) return transport;
    let sent: string | undefined;
    holder._authProvider = {
      token: async () => (sent = await own.token()),
      onUnauthorized: (context) => {
        const expired = sent;
        return this.share(expired, async () => {
          if ((await own.token()) === expired) await own.onUnauthorized?.(context);
        });
      },
    };
    return transport;
  }

  private share(expired: string | undefined, renew: () => Promise<void>): Promise<void> {
    const renewal =
      this.byToken.get(expired) ??
      renew()
        .catch((error: unknown) => {
          // The SDK throws the same for one call's missing scope, which is not the end of the sign-in.
          throw error instanceof UnauthorizedError ? Object.assign(error, { status: 401 }) : error;
        })
        .finally(() => this.byToken.delete(expired));
    this.byToken.set(expired, renewal);
    return renewal;
  }
}
