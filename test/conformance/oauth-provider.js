const REDIRECT_URL = 'http://localhost:3000/callback';

/** An OAuth provider for the code flow, whose user agrees at once. */
export class BrowserlessProvider {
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
