import { text } from 'node:stream/consumers';
import type { KoaContextWithOIDC as Context, Provider } from 'oidc-provider';
import { ignore } from '../../support/waiting.js';
import { destinationOf, isLoopback, isWebAddress, PATHS } from '../addresses.js';
import { addressOf, type Attempt } from '../attempts.js';
import { type Page, PAGE_HEADERS, redirect } from '../pages.js';
import { PasswordStep } from '../password-step.js';
import { invalidRequest, SignInRefusal, unavailable } from '../refusal.js';
import { SessionStep } from '../session-step.js';
import type { OpenRequest, SignInRequest } from '../sign-in-requests.js';
import type { SignInParts } from '../sign-in.parts.js';
import { ALWAYS_GRANTED, keepClient, type RequestState } from './adapters.js';
import { shownClient } from './clients.js';
import { ASSERTION_ALGORITHMS, CLIENT_AUTH_METHODS } from './provider.js';

/** Hands the request to `oidc-provider`, with no cookie but this one. It rejects with what that could not handle. */
type Delegate = (cookie?: string) => Promise<void>;

interface Route {
  readonly methods: readonly string[];
  /** A client calls it, and not the user's browser. So it answers in JSON, to any origin. */
  readonly isForClient?: boolean;
  /** It gives nothing if the response is set already. */
  answer(context: Context, delegate: Delegate): Promise<Page | void> | void;
}

/** Those of an authorization request that are passed on. The others belong to OpenID Connect, and are ignored. */
const PARAMETERS = /^(client_id|redirect_uri|response_type|state|resource|code_challenge(_method)?)$/;
const MAX_QUERY_LENGTH = 6000;
const MAX_FORM_BYTES = 8 * 1024;

/** No cookie counts at these routes, so any site may call them. */
const CORS = {
  'access-control-allow-origin': '*',
  'access-control-allow-headers': 'authorization, *',
  'access-control-expose-headers': 'retry-after',
  'access-control-max-age': '3600',
};

/** The routes of `PATHS`, as a middleware in front of `oidc-provider`. */
export class SignInRoutes {
  private readonly routes: Record<string, Route | undefined>;

  constructor(
    private readonly provider: Provider,
    private readonly parts: SignInParts,
  ) {
    const [password, session] = [new PasswordStep(parts), new SessionStep(parts)];
    const { checkPassword, userId } = parts.settings;
    const forClient = (answer: Route['answer']): Route => ({ methods: ['POST'], isForClient: true, answer });
    this.routes = {
      [PATHS.metadata]: {
        ...forClient((context) => void (context.body = this.metadata())),
        methods: ['GET', 'HEAD'],
      },
      [PATHS.register]: forClient((...given) => this.register(...given)),
      [PATHS.token]: forClient((...given) => this.token(...given)),
      [PATHS.revoke]: forClient((_context, delegate) => delegate()),
      [PATHS.authorize]: { methods: ['GET'], answer: (...given) => this.authorize(...given) },
      [PATHS.finish]: { methods: ['GET'], answer: (...given) => this.finish(...given) },
      [PATHS.password]: checkPassword && {
        methods: ['GET', 'POST'],
        answer: async (context) =>
          password.answer(
            idIn(context),
            context.req,
            context.method === 'POST' ? await formIn(context) : undefined,
          ),
      },
      [PATHS.decide]: userId && {
        methods: ['POST'],
        answer: async (context) => session.decide(idIn(context), context.req, await formIn(context)),
      },
    };
  }

  readonly middleware = async (context: Context, next: () => Promise<unknown>): Promise<void> => {
    const route = this.routes[context.path];
    context.set(route?.isForClient ? { ...CORS, 'cache-control': 'no-store' } : PAGE_HEADERS);
    if (route?.isForClient && context.method === 'OPTIONS') return void (context.status = 204);
    try {
      if (!route) throw new SignInRefusal(404, 'invalid_request', 'There is no such page.');
      if (!route.methods.includes(context.method)) {
        context.set('allow', route.methods.join(', '));
        throw new SignInRefusal(405, 'invalid_request', `Use ${route.methods[0]} at this address.`);
      }
      const page = await route.answer(context, (cookie) => delegateTo(next, context, cookie));
      if (page) send(context, page);
    } catch (error) {
      const refusal = this.parts.refusalFor(error);
      context.remove('location');
      if (!route?.isForClient) return send(context, this.parts.pages.error(refusal));
      const body = JSON.stringify({ error: refusal.code, error_description: refusal.message });
      send(context, {
        status: refusal.getStatus(),
        headers: { ...refusal.headers, 'content-type': 'application/json' },
        body,
      });
    }
  };

  /** RFC 8414. The document of `oidc-provider` would also offer OpenID Connect. */
  private metadata(): object {
    const { settings, resources } = this.parts;
    return {
      issuer: settings.url,
      authorization_endpoint: settings.url + PATHS.authorize,
      token_endpoint: settings.url + PATHS.token,
      registration_endpoint: settings.url + PATHS.register,
      revocation_endpoint: settings.url + PATHS.revoke,
      scopes_supported: [...new Set([...resources.flatMap(({ scopes }) => scopes), ALWAYS_GRANTED])],
      response_types_supported: ['code'],
      response_modes_supported: ['query'],
      grant_types_supported: ['authorization_code', 'refresh_token'],
      code_challenge_methods_supported: ['S256'],
      token_endpoint_auth_methods_supported: CLIENT_AUTH_METHODS,
      token_endpoint_auth_signing_alg_values_supported: ASSERTION_ALGORITHMS,
      revocation_endpoint_auth_methods_supported: CLIENT_AUTH_METHODS,
      revocation_endpoint_auth_signing_alg_values_supported: ASSERTION_ALGORITHMS,
      authorization_response_iss_parameter_supported: true,
      client_id_metadata_document_supported: true,
    };
  }

  private async register(context: Context, delegate: Delegate): Promise<void> {
    const { attempts } = this.parts;
    const counted: Attempt[] = [['registrations from an address', addressOf(context.req)], ['registrations']];
    await attempts.count(...counted);
    await delegate();
    if (context.status !== 201) await attempts.giveBack(...counted);
  }

  /** Checks an authorization request, and sends the browser to the page that asks the user. */
  private async authorize(context: Context, delegate: Delegate): Promise<Page | void> {
    const { requests, attempts } = this.parts;
    const { cookie } = context.req.headers;
    const address = addressOf(context.req);
    if (context.querystring.length > MAX_QUERY_LENGTH)
      throw new SignInRefusal(414, 'invalid_request', 'The address of this page is too long.');
    const scopes = this.rewriteQuery(context);
    await delegate();

    const { interaction } = context.state as RequestState;
    if (!interaction) return this.checkErrorRedirect(context);
    await attempts.count(...openSignIn(address));
    const redirectUri = new URL(String(interaction.params?.redirect_uri));
    const asks: SignInRequest = {
      client: shownClient(context.oidc.client as NonNullable<Context['oidc']['client']>),
      redirectHost: destinationOf(redirectUri),
      isLocal: isLoopback(redirectUri) || !isWebAddress(redirectUri),
      resource: String(interaction.params?.resource),
      scopes,
    };
    const begun = await requests.begin({ asks, address, interaction } as OpenRequest, { cookie });
    context.set('set-cookie', begun.cookie);
    return redirect(this.parts.consentUrl({ request: begun.id }));
  }

  /** Leaves only OAuth's parameters, and the scopes that the endpoint has. Returns those scopes. */
  private rewriteQuery(context: Context): string[] {
    const given = new URLSearchParams(context.querystring);
    const offered = this.parts.resourceNamed(given.get('resource') || undefined)?.scopes ?? [];
    const scopes = [...new Set(given.get('scope')?.split(' '))].filter((scope) => offered.includes(scope));
    const query = new URLSearchParams([...given].filter(([name]) => PARAMETERS.test(name)));
    query.set('scope', [ALWAYS_GRANTED, ...scopes].join(' '));
    query.set('prompt', given.get('prompt') === 'none' ? 'none' : 'consent');
    context.querystring = query.toString();
    return scopes;
  }

  /**
   * Anybody can register any address, so a wrong request could use the app to send a visitor there unasked. The error
   * goes back by itself only to loopback, and to the app's own `clients`.
   */
  private checkErrorRedirect(context: Context): void {
    const backTo = new URL(context.response.get('location'));
    const isKnown = this.parts.settings.clients?.some(
      ({ clientId }) => clientId === context.oidc.client?.clientId,
    );
    if (isKnown || (isLoopback(backTo) && isWebAddress(backTo))) return;
    // The error for a request of the implicit flow is in the fragment.
    const answer = new URLSearchParams((backTo.hash || backTo.search).slice(1));
    throw invalidRequest(400, Object.fromEntries(answer), backTo.href);
  }

  /** Takes the user's answer from the browser that began the sign-in, and sends that back to the client. */
  private async finish(context: Context, delegate: Delegate): Promise<void> {
    const { requests, grants, attempts } = this.parts;
    const id = idIn(context);
    const { asks, address, interaction } = await requests.getOwn(id, context.req.headers);
    const subject = requests.readTicket('answer', id, context.URL.searchParams.get('secret'));
    await requests.close(id);
    await attempts.giveBack(...openSignIn(address));

    const { client, resource, scopes } = asks;
    const result = subject
      ? {
          login: { accountId: subject },
          consent: { grantId: await grants.create({ subject, client, resource, scopes }) },
        }
      : { error: 'access_denied', error_description: 'The user has not allowed it.' };
    (context.state as RequestState).interaction = { ...interaction, result };
    context.url = `${PATHS.authorize}/${interaction.jti}`;
    await delegate(`${this.provider.cookieName('resume')}=${interaction.jti}`);
  }

  private async token(context: Context, delegate: Delegate): Promise<void> {
    await delegate();
    const body = context.body as { error?: string; error_description?: string; scope?: string };
    // A client that is told `invalid_client` drops its tokens, and its document may be back in a moment.
    if (body.error === 'invalid_client' && body.error_description?.endsWith('fetch failed'))
      throw unavailable("The client's metadata document cannot be fetched.");
    const { RefreshToken: token } = context.oidc.entities;
    if (body.error || !token) return;

    if (!body.scope) delete body.scope;
    const rotations = token.rotations ?? 0;
    const renewed = keepClient(token.clientId as string, this.parts).then(() =>
      this.parts.grants.renew(token.grantId as string, token.accountId, rotations),
    );
    // The old refresh token is used up only by this last write. If that may have happened, the client needs the new one.
    await (rotations > 0 ? renewed.catch(ignore) : renewed);
  }
}

function openSignIn(address: string): Attempt[] {
  return [['open sign-ins from an address', address], ['open sign-ins']];
}

/** No cookie passes between the browser and `oidc-provider`, which so never has a session. */
async function delegateTo(next: () => Promise<unknown>, context: Context, cookie?: string): Promise<void> {
  context.req.headers.cookie = cookie;
  await next();
  context.remove('set-cookie');
  const { fault } = context.state as RequestState;
  if (fault) throw fault;
}

function idIn(context: Context): string {
  return new URLSearchParams(context.querystring).get('request') ?? '';
}

/** The fields that one of our own pages has posted. */
async function formIn(context: Context): Promise<URLSearchParams> {
  const [site, origin] = [context.get('sec-fetch-site'), context.get('origin')];
  if (site ? site !== 'same-origin' : origin && origin !== context.URL.origin)
    throw new SignInRefusal(
      403,
      'access_denied',
      'This form was sent from another site, so nothing was done.',
    );
  if (!context.is('urlencoded') || !(context.request.length <= MAX_FORM_BYTES))
    throw new SignInRefusal(
      400,
      'invalid_request',
      'This is not the form of the sign-in, or it is too long.',
    );
  return new URLSearchParams(await text(context.req));
}

function send(context: Context, { status, headers, body = '' }: Page): void {
  context.body = body;
  context.status = status;
  context.set(headers);
}
