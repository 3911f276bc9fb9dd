import type { InjectionToken, ModuleMetadata, OptionalFactoryDependency } from '@nestjs/common';
import { z } from 'zod';
import { aFunction, checkOptions, options, refuseKeys, scopes } from '../support/check-options.js';
import { isLoopback, isWebAddress } from './addresses.js';

/** A user's id in the app. Tokens have it as text. */
export type UserId = string | number | bigint;

type FoundUser = UserId | null | undefined | false;

/** What Nest has to know before it creates any provider. */
interface SignInShape {
  /** Applied to the consent page that `userId` asks for, such as `UseGuards(SessionGuard)`. */
  decorators?: readonly (MethodDecorator | ClassDecorator)[];
  /** Modules that those guards, and the factory, inject from. */
  imports?: ModuleMetadata['imports'];
}

/** What may come from a factory. It needs one of `checkPassword`, `userId` and `consentUrl`. */
export interface SignInSettings {
  /** The app's public origin, such as `https://shop.example`. */
  url: string;
  /**
   * What the consent page says for each scope. A scope that is not here is shown by its name. A client may
   * ask for these scopes and for those that the endpoint's tools need. Any other is left out of its token.
   */
  scopes?: Record<string, string>;
  /**
   * What the user is asked to allow if a client names no scope. Default: none, until a tool needs one.
   *
   * When a tool needs another scope, a client on MCP SDK v1 first tries a refresh, which cannot add one. So a
   * refresh within five seconds of that challenge is refused once, with `consent_required`.
   */
  defaultScopes?: readonly string[];
  /**
   * Makes the sign-in show a password form of its own. It returns the user's id, or nothing for a wrong name
   * or password. A 4xx `HttpException` or the `NotFound` error of an ORM counts as wrong too, and its message
   * is not shown. It runs before the app's middleware.
   *
   * A wrong password takes at least 600 ms to refuse, so that the time does not tell whether the user exists.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Nest's own `getRequest()`
  checkPassword?: (username: string, password: string, request: any) => FoundUser | Promise<FoundUser>;
  /**
   * Makes the sign-in show its consent page behind the app's session. It returns the id of the user who is
   * signed in. The page gets only GET requests, so a CSRF check does not block it. In `forRootAsync`, the
   * page's `decorators` stand beside `useFactory`.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Nest's own `getRequest()`
  userId?: (request: any) => FoundUser | Promise<FoundUser>;
  /**
   * Where the consent page sends the browser if a guard answers 401 or `userId` finds nobody. The login gets
   * `?returnTo=`, which is a path, or a whole URL if `loginUrl` is on another origin.
   */
  loginUrl?: string;
  /** The app's own consent page, which gets `?request=` and uses `McpSignIn`. */
  consentUrl?: string;
  /**
   * Clients that are known beforehand. Others register themselves, or have a metadata document.
   *
   * - A client that registers itself is forgotten after a day. Once a user has approved it, it is forgotten
   *   after a year without use.
   * - A metadata document has to name its client. It is not fetched from a private address, or through a
   *   redirect. While `url` is on loopback, the document may be on loopback too.
   * - A redirect URI has to be HTTPS, on loopback with any port, or of a program's own scheme. A scheme that
   *   leaves the device or wraps a web address, such as `ftp:` or `intent:`, is refused.
   * - The error for a wrong request is redirected automatically only to loopback and to the clients listed
   *   here. For any other address the user gets a page with a link, so that the app is no open redirect.
   */
  clients?: readonly {
    clientId: string;
    clientSecret?: string;
    name: string;
    redirectUris: readonly string[];
  }[];
}

/** The options of `McpSignInModule.forRoot`. */
export interface McpSignInOptions extends SignInShape, SignInSettings {}

/** The options of `McpSignInModule.forRootAsync`. */
export interface McpSignInAsyncOptions extends SignInShape {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Nest's own `useFactory`
  useFactory: (...injected: any[]) => SignInSettings | Promise<SignInSettings>;
  inject?: (InjectionToken | OptionalFactoryDependency)[];
}

const EXPECTED_ORIGIN =
  "expected the app's public origin, such as https://shop.example, without a path or prefix";

const origin = z
  .string(EXPECTED_ORIGIN)
  .refine((text) => /^https?:\/\/[^/?#@\s]+\/?$/i.test(text) && URL.canParse(text), {
    error: EXPECTED_ORIGIN,
    abort: true,
  })
  .refine(
    (text) => new URL(text).protocol === 'https:' || isLoopback(new URL(text)),
    'passwords and tokens would travel in the clear. Use https, or http only with localhost',
  );

const page = z
  .string()
  .refine(
    (text) => /^\/(?![/\\])/.test(text) || (URL.canParse(text) && isWebAddress(new URL(text))),
    'expected a path that starts with /, or an http or https URL',
  );

const client = options({
  clientId: z.string().min(1),
  clientSecret: z.string().min(1).optional(),
  name: z.string().min(1),
  redirectUris: z.array(z.url()).min(1),
});

const shape = { decorators: z.array(aFunction).optional(), imports: z.array(z.unknown()).optional() };

const settings = {
  url: origin,
  scopes: z.record(scopes.element, z.string().min(1)).optional(),
  defaultScopes: scopes.optional(),
  checkPassword: aFunction.optional(),
  userId: aFunction.optional(),
  loginUrl: page.optional(),
  consentUrl: page.optional(),
  clients: z.array(client).optional(),
};

export function checkRootOptions(given: unknown): void {
  checkOptions(options({ ...shape, ...settings }), given);
}

export function checkAsyncOptions(given: unknown): void {
  refuseKeys(given, settings, 'is a setting. Return it from the factory');
  checkOptions(options({ ...shape, useFactory: aFunction, inject: z.array(z.unknown()).optional() }), given);
}

/** `hasPage` says whether the module has a controller for the consent page. */
export function checkSettings(given: SignInSettings, hasPage: boolean): SignInSettings {
  refuseKeys(given, shape, 'is needed before any factory runs. Put it beside useFactory');
  checkOptions(options(settings), given);
  const { checkPassword, userId, consentUrl, loginUrl, url } = given;
  if (!userId && (hasPage || loginUrl))
    throw new Error('decorators and loginUrl need userId, such as userId: (request) => request.user.id.');
  if ([checkPassword, userId, consentUrl].filter(Boolean).length !== 1)
    throw new Error('Give exactly one way to learn who the user is: checkPassword, userId or consentUrl.');
  if (userId && !hasPage)
    throw new Error('userId needs decorators beside useFactory. Pass [] if middleware signs the user in.');
  return { ...given, url: new URL(url).origin };
}

/** A user's id as a token's subject. It is `undefined` for no user, and throws for what could make all users one. */
export function subjectOf(found: unknown, source: string): string | undefined {
  if (found === undefined || found === null || found === false || found === '') return undefined;
  if (typeof found === 'string' || typeof found === 'bigint' || Number.isFinite(found)) return String(found);
  throw new TypeError(
    `${source} must be the user's id, as a string or a number, and is of type ${typeof found}.`,
  );
}
