import { createHash, randomBytes } from 'node:crypto';
import { type AuthProvider, type OAuthClientProvider, OAuthError } from '@modelcontextprotocol/client';
import type { Caller } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { digest, quote } from '../../support/text.js';
import { ignore } from '../../support/waiting.js';
import { asConnectionError, ConnectionError } from '../connection/connection.error.js';

export type AnyAuthProvider = AuthProvider | OAuthClientProvider;

/** Whether a provider sends a person to sign in, and so holds one person's tokens. */
export function isInteractive(provider: unknown): provider is OAuthClientProvider {
  return isObject(provider) && 'tokens' in provider && Boolean(provider.redirectUrl);
}

/** The user of one connection: their latest caller, and their open sign-in. */
export class ConnectionUser {
  /** The latest caller. Connecting, listing and pings are done as that caller, so a new token is used for them too. */
  caller: Caller = {};
  signIn?: SignIn;

  constructor(private readonly server: { readonly name: string; readonly log: Log }) {}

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
    if ('tokens' in first)
      return first.redirectUrl ? (this.signIn = new SignIn(first, this.server)).provider : first;
    const current = async (): Promise<Partial<AuthProvider>> =>
      ((await make(this.caller)) ?? {}) as AuthProvider;
    return {
      token: async () => (await current()).token?.(),
      onUnauthorized:
        first.onUnauthorized && (async (context) => (await current()).onUnauthorized?.(context)),
    };
  }

  /** The error to give in place of one that comes from a missing sign-in, or `undefined` for any other. */
  explain(error: unknown): ToolError | undefined {
    const cause = error instanceof ToolError ? error.cause : undefined;
    const signInUrl = this.signIn?.url;
    if (!signInUrl || !(cause instanceof ConnectionError) || cause.kind !== 'unauthorized') return undefined;
    const message = `The user has to sign in to ${quote(this.server.name)} first. Ask them to open ${signInUrl} and then call again.`;
    return new ToolError(message, { code: 'FORBIDDEN', cause, signInUrl });
  }
}

/** A request is kept until its user's connection closes, and a thousand bodies would fill the heap. */
function withoutBody(request: unknown): unknown {
  if (!isObject(request) || request.body === undefined) return request;
  const copy = Object.create(Object.getPrototypeOf(request) as object | null) as object;
  const { body, rawBody, res, ...rest } = request;
  return Object.assign(copy, rest);
}

/** Saved in place of a verifier that has been used. A provider need not be able to delete one. */
const NO_VERIFIER = '';
const TEMPORARY_ERRORS = ['server_error', 'temporarily_unavailable', 'too_many_requests'];

/**
 * One user's OAuth code flow. The SDK makes a new PKCE verifier after each 401, which breaks the link that the user
 * already has, and it never checks `state`. Here the verifier in the provider's store lasts until it is used, and
 * both the challenge and `state` are hashes of it. So any replica gives the same link, and can finish it.
 */
class SignIn {
  /** What the SDK gets in place of the app's provider. */
  readonly provider: OAuthClientProvider;
  private link?: { readonly url: string; readonly verifier: string };
  /** The refresh token that the SDK has read last in order to spend it, and the last one that was turned down. */
  private spent?: string;
  private refused?: string;
  private lastStep: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly own: OAuthClientProvider,
    private readonly server: { readonly name: string; readonly log: Log },
  ) {
    if (own.state)
      server.log.warn("Its authProvider's state() is not used. finishAuth checks a state of its own.");
    this.provider = withOverrides(own, {
      state: undefined,
      saveCodeVerifier: ignore,
      redirectToAuthorization: (url) => this.inOrder(() => this.redirect(url)),
      tokens: async (context) => {
        const tokens = await own.tokens(context);
        // Without a context, it only wants the access token for a request.
        if (context) this.spent = tokens?.refresh_token;
        return this.refused && tokens?.refresh_token === this.refused ? undefined : tokens;
      },
      invalidateCredentials: (scope) =>
        scope === 'tokens' ? this.dropTokens() : own.invalidateCredentials?.(scope),
      sdkLogger: own.sdkLogger ?? { warn: (message: unknown) => server.log.warn(quote(String(message))) },
    });
  }

  /** Where the user was last sent. */
  get url(): string | undefined {
    return this.link?.url;
  }

  /** Whether there is no token to try, and the link still works. Another replica, or the store, may change either. */
  async isPending(): Promise<boolean> {
    const [tokens, verifier] = await Promise.all([this.provider.tokens(), this.storedVerifier()]);
    return !tokens && verifier === this.link?.verifier;
  }

  /** Runs `exchange` only for the answer to this user's open sign-in, which it then closes. */
  finish(params: URLSearchParams, exchange: () => Promise<void>): Promise<void> {
    const failed = `The sign-in to ${quote(this.server.name)} failed`;
    return this.inOrder(async () => {
      const verifier = await this.storedVerifier();
      // Hashed again, so that the time of the comparison says nothing about the state.
      if (!verifier || digest(params.get('state') ?? '') !== digest(stateOf(verifier)))
        throw new ToolError(`${failed}: its link is another user's, or is used or expired. Start it again.`, {
          code: 'FORBIDDEN',
        });
      this.spent = undefined;
      await exchange().catch((cause: unknown) => {
        throw exchangeError(failed, cause);
      });
      this.link = undefined;
      await this.own.saveCodeVerifier(NO_VERIFIER);
    });
  }

  private async redirect(url: URL): Promise<void> {
    let verifier = await this.storedVerifier();
    if (!verifier) await this.own.saveCodeVerifier((verifier = randomBytes(32).toString('base64url')));
    url.searchParams.set('code_challenge', createHash('sha256').update(verifier).digest('base64url'));
    url.searchParams.set('state', stateOf(verifier));
    this.link = { url: url.href, verifier };
    await this.own.redirectToAuthorization(url);
  }

  /** Deletes the stored tokens only if they are the refused ones. Another replica may just have stored new ones. */
  private async dropTokens(): Promise<void> {
    const { spent } = this;
    if (!spent) return;
    this.refused = spent;
    if ((await this.own.tokens())?.refresh_token === spent) await this.own.invalidateCredentials?.('tokens');
  }

  /** The SDK's contract has a provider throw if it has none. */
  private async storedVerifier(): Promise<string | undefined> {
    try {
      return await this.own.codeVerifier();
    } catch {
      return undefined;
    }
  }

  /** Two steps at once would each make a verifier, or spend one code twice, for which a server revokes the grant. */
  private inOrder(step: () => Promise<void>): Promise<void> {
    const done = this.lastStep.then(step);
    this.lastStep = done.catch(ignore);
    return done;
  }
}

/** `UNAVAILABLE` if the same callback may work later. */
function exchangeError(failed: string, cause: unknown): ToolError {
  const { kind, message } = asConnectionError(cause);
  const answer = cause instanceof OAuthError ? cause.code : undefined;
  const isDown = answer ? TEMPORARY_ERRORS.includes(answer) : kind === 'unsent' || kind === 'lost';
  const why = answer ? `the answer was ${quote(answer)}` : message;
  return new ToolError(`${failed}: ${why}.`, { code: isDown ? 'UNAVAILABLE' : 'FORBIDDEN', cause });
}

function stateOf(verifier: string): string {
  return digest(`state ${verifier}`);
}

/** A proxy, since the provider is the app's object, and may have private fields. */
function withOverrides(
  provider: OAuthClientProvider,
  overrides: Partial<OAuthClientProvider>,
): OAuthClientProvider {
  return new Proxy(overrides as OAuthClientProvider, {
    has: (_target, key) => key in overrides || key in provider,
    get: (_target, key): unknown => {
      if (Object.hasOwn(overrides, key)) return Reflect.get(overrides, key);
      const value: unknown = Reflect.get(provider, key);
      return typeof value === 'function' ? value.bind(provider) : value;
    },
  });
}
