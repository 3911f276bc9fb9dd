import type { KoaContextWithOIDC as Context, Provider } from 'oidc-provider';
import { destinationOf, isLoopback, isWebAddress, PATHS } from '../addresses.js';
import { addressOf, type Attempt } from '../attempts.js';
import { type Page, redirect } from '../pages.js';
import { invalidRequest, SignInRefusal } from '../refusal.js';
import type { OpenRequest, SignInRequest } from '../sign-in-requests.js';
import type { SignInParts } from '../sign-in.parts.js';
import { ALWAYS_GRANTED, type RequestState } from './adapters.js';
import { shownClient } from './clients.js';
import { type Delegate, idIn } from './koa-request.js';

/** Those of an authorization request that are passed on. The others belong to OpenID Connect, and are ignored. */
const PARAMETERS = /^(client_id|redirect_uri|response_type|state|resource|code_challenge(_method)?)$/;
const MAX_QUERY_LENGTH = 6000;

/** The first and the last step of the browser's way: from the client to the consent, and from there back with a code. */
export class Authorization {
  constructor(
    private readonly provider: Provider,
    private readonly parts: SignInParts,
  ) {}

  /** Checks an authorization request, and sends the browser to the page that asks the user. */
  async begin(context: Context, delegate: Delegate): Promise<Page | void> {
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

  /** Takes the user's answer from the browser that began the sign-in, and sends that back to the client. */
  async finish(context: Context, delegate: Delegate): Promise<void> {
    const { requests, grants, attempts } = this.parts;
    const id = idIn(context);
    const { asks, address, interaction } = await requests.getOwn(id, context.req.headers);
    const subject = requests.readTicket('answer', id, context.URL.searchParams.get('secret'));
    if (subject) await attempts.count(['sign-ins of a user', subject]);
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

  /** Leaves only OAuth's parameters, our own spelling of the endpoint, and the scopes that it has. Returns those scopes. */
  private rewriteQuery(context: Context): string[] {
    const given = new URLSearchParams(context.querystring);
    const resource = this.parts.resourceNamed(given.get('resource') || undefined);
    const named = [...new Set(given.get('scope')?.split(' '))].filter((scope) =>
      resource?.scopes.includes(scope),
    );
    const scopes = named.length > 0 ? named : [...(this.parts.settings.defaultScopes ?? [])];
    const query = new URLSearchParams([...given].filter(([name]) => PARAMETERS.test(name)));
    if (resource && query.getAll('resource').length === 1) query.set('resource', resource.url);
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
}

function openSignIn(address: string): Attempt[] {
  return [['open sign-ins from an address', address], ['open sign-ins']];
}
