import type { AuthProvider, OAuthClientProvider } from '@modelcontextprotocol/client';
import type { Caller } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { ConnectionError } from '../connection.error.js';

export type AnyAuthProvider = AuthProvider | OAuthClientProvider;

/** The user of one connection: who was last seen of them, and where they have to sign in. */
export class ConnectionUser {
  /** The latest caller. Connecting, listing and pings are done as that caller, so a new token is used for them too. */
  caller: Caller = {};
  private oauth?: OAuthClientProvider;
  private signIn?: { readonly url: string; readonly refusedToken?: string };

  constructor(private readonly serverName: string) {}

  noteCaller({ request, auth }: Caller): void {
    this.caller = { request: withoutBody(request), auth };
  }

  /**
   * The provider for this user's connection. An OAuth provider is made once, since it may keep a sign-in's state. A
   * plain one may have closed over a request's token, so `make` is asked again each time.
   */
  providerFrom(
    first: AnyAuthProvider,
    make: (caller: Caller) => AnyAuthProvider | undefined | Promise<AnyAuthProvider | undefined>,
  ): AnyAuthProvider {
    if ('tokens' in first) return this.noticingSignIn((this.oauth = first));
    const current = async (): Promise<Partial<AuthProvider>> =>
      ((await make(this.caller)) ?? {}) as AuthProvider;
    return {
      token: async () => (await current()).token?.(),
      onUnauthorized:
        first.onUnauthorized && (async (context) => (await current()).onUnauthorized?.(context)),
    };
  }

  /** Whether a token has been stored since the user was sent to sign in, as another replica does. */
  async hasSignedIn(): Promise<boolean> {
    const token = (await this.oauth?.tokens())?.access_token;
    return token !== undefined && token !== this.signIn?.refusedToken;
  }

  /** The error to give in place of one that comes from a missing sign-in, or `undefined` for any other. */
  explain(error: unknown): ToolError | undefined {
    const cause = error instanceof ToolError ? error.cause : undefined;
    if (!this.signIn || !(cause instanceof ConnectionError) || cause.kind !== 'unauthorized')
      return undefined;
    const signInUrl = this.signIn.url;
    const message = `The user has to sign in to ${quote(this.serverName)} first. Ask them to open ${signInUrl} and then call again.`;
    return new ToolError(message, { code: 'FORBIDDEN', cause, signInUrl });
  }

  /** A proxy, since the provider is the app's object, and may have private fields. */
  private noticingSignIn(provider: OAuthClientProvider): OAuthClientProvider {
    const redirect = async (url: URL): Promise<void> => {
      this.signIn = { url: url.href, refusedToken: (await provider.tokens())?.access_token };
      await provider.redirectToAuthorization(url);
    };
    return new Proxy({} as OAuthClientProvider, {
      has: (_target, key) => key in provider,
      get: (_target, key) => {
        if (key === 'redirectToAuthorization') return redirect;
        const value: unknown = Reflect.get(provider, key);
        return typeof value === 'function' ? (value.bind(provider) as unknown) : value;
      },
    });
  }
}

/** A request is kept until its user's connection closes, and a thousand bodies would fill the heap. */
function withoutBody(request: unknown): unknown {
  if (!isObject(request) || request.body === undefined) return request;
  const copy = Object.create(Object.getPrototypeOf(request) as object | null) as object;
  const { body, rawBody, res, ...rest } = request;
  return Object.assign(copy, rest);
}
