import {
  ClientCredentialsProvider,
  CrossAppAccessProvider,
  DpopSession,
  PrivateKeyJwtProvider,
  requestJwtAuthorizationGrant,
} from '@modelcontextprotocol/client';

const REDIRECT_URL = 'http://localhost:3000/callback';

/** An OAuth provider for the code flow, whose user agrees at once. */
class BrowserlessProvider {
  redirectUrl = REDIRECT_URL;
  clientMetadataUrl = 'https://conformance-test.local/client-metadata.json';
  clientMetadata = {
    client_name: 'nestjs-mcp-tools',
    redirect_uris: [REDIRECT_URL],
    grant_types: ['authorization_code', 'refresh_token'],
  };
  #saved = {};

  constructor({ client_id, client_secret }) {
    if (client_id) this.#saved.client = { client_id, client_secret };
  }

  clientInformation = () => this.#saved.client;
  saveClientInformation = (client) => void (this.#saved.client = client);
  tokens = () => this.#saved.tokens;
  saveTokens = (tokens) => void (this.#saved.tokens = tokens);
  codeVerifier = () => this.#saved.verifier;
  saveCodeVerifier = (verifier) => void (this.#saved.verifier = verifier);

  async redirectToAuthorization(url) {
    const response = await fetch(url, { redirect: 'manual' });
    this.#saved.redirect = new URL(response.headers.get('location')).searchParams;
  }

  takeRedirect() {
    const { redirect } = this.#saved;
    delete this.#saved.redirect;
    return redirect;
  }
}

/** The provider that an app would use in a scenario of `auth/`. */
export function authProviderFor(scenario, context) {
  const client = { clientId: context.client_id, clientSecret: context.client_secret };
  switch (scenario) {
    case 'auth/client-credentials-basic':
      return new ClientCredentialsProvider(client);
    case 'auth/client-credentials-jwt':
      return new PrivateKeyJwtProvider({
        ...client,
        privateKey: context.private_key_pem,
        algorithm: context.signing_algorithm,
      });
    case 'auth/enterprise-managed-authorization':
      return new CrossAppAccessProvider({ ...client, assertion: (target) => grantFor(target, context) });
    case 'auth/dpop':
    case 'auth/dpop-nonce': {
      const session = DpopSession.create();
      return Object.assign(new BrowserlessProvider(context), { dpop: () => session });
    }
    default:
      return new BrowserlessProvider(context);
  }
}

async function grantFor({ authorizationServerUrl, resourceUrl, fetchFn }, context) {
  const { jwtAuthGrant } = await requestJwtAuthorizationGrant({
    tokenEndpoint: context.idp_token_endpoint,
    idToken: context.idp_id_token,
    clientId: context.idp_client_id,
    audience: authorizationServerUrl,
    resource: resourceUrl,
    fetchFn,
  });
  return jwtAuthGrant;
}
