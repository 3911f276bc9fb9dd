import type { KoaContextWithOIDC as Context, Provider } from 'oidc-provider';
import { PATHS } from '../addresses.js';
import { addressOf, type Attempt } from '../attempts.js';
import { type Page, PAGE_HEADERS } from '../pages.js';
import { PasswordStep } from '../password-step.js';
import { SignInRefusal } from '../refusal.js';
import { SessionStep } from '../session-step.js';
import type { SignInParts } from '../sign-in.parts.js';
import { ALWAYS_GRANTED } from './adapters.js';
import { Authorization } from './authorization.js';
import { type Delegate, delegateTo, idIn, ownFormIn } from './koa-request.js';
import { ASSERTION_ALGORITHMS, CLIENT_AUTH_METHODS } from './provider.js';
import { issueTokens } from './token-route.js';

interface Route {
  readonly methods: readonly string[];
  /** A client calls it, and not the user's browser. So it answers in JSON, to any origin. */
  readonly isForClient?: boolean;
  /** It gives nothing if the response is set already. */
  answer(context: Context, delegate: Delegate): Promise<Page | void> | void;
}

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
    provider: Provider,
    private readonly parts: SignInParts,
  ) {
    const [password, session] = [new PasswordStep(parts), new SessionStep(parts)];
    const authorization = new Authorization(provider, parts);
    const { checkPassword, userId } = parts.settings;
    const forClient = (answer: Route['answer']): Route => ({ methods: ['POST'], isForClient: true, answer });
    this.routes = {
      [PATHS.metadata]: {
        ...forClient((context) => void (context.body = this.metadata())),
        methods: ['GET', 'HEAD'],
      },
      [PATHS.register]: forClient((...given) => this.register(...given)),
      [PATHS.token]: forClient((...given) => issueTokens(...given, parts)),
      [PATHS.revoke]: forClient((_context, delegate) => delegate()),
      [PATHS.authorize]: { methods: ['GET'], answer: (...given) => authorization.begin(...given) },
      [PATHS.finish]: { methods: ['GET'], answer: (...given) => authorization.finish(...given) },
      [PATHS.password]: checkPassword && {
        methods: ['GET', 'POST'],
        answer: async (context) =>
          password.answer(
            idIn(context),
            context.req,
            context.method === 'POST' ? await ownFormIn(context) : undefined,
          ),
      },
      [PATHS.decide]: userId && {
        methods: ['POST'],
        answer: async (context) => session.decide(idIn(context), context.req, await ownFormIn(context)),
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
    const { settings, allScopes } = this.parts;
    return {
      issuer: settings.url,
      authorization_endpoint: settings.url + PATHS.authorize,
      token_endpoint: settings.url + PATHS.token,
      registration_endpoint: settings.url + PATHS.register,
      revocation_endpoint: settings.url + PATHS.revoke,
      scopes_supported: [...new Set([...allScopes, ALWAYS_GRANTED])],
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
    const address = addressOf(context.req);
    const counted: Attempt[] = [
      ['registrations from an address', address],
      ['registrations in a day from an address', address],
      ['registrations'],
    ];
    await attempts.count(...counted);
    await delegate();
    if (context.status !== 201) await attempts.giveBack(...counted);
  }
}

function send(context: Context, { status, headers, body = '' }: Page): void {
  context.body = body;
  context.status = status;
  context.set(headers);
}
