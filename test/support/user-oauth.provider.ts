import type {
  OAuthClientMetadata,
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from '@modelcontextprotocol/client';

/** Storage that all replicas share, such as a table or Redis. It holds secrets. */
export interface SecretStore {
  get<Value>(key: string): Promise<Value | undefined>;
  set(key: string, value: unknown, ttlMs?: number): Promise<void>;
  delete(key: string): Promise<void>;
}

/** How long a sign-in link works. */
const LINK_MS = 60 * 60_000;

/** One user's sign-in to one server. It keeps nothing in memory, so any replica can carry on. */
export class UserOAuthProvider implements OAuthClientProvider {
  constructor(
    private readonly store: SecretStore,
    /** Names the server and the user, as in `crm/42`. */
    private readonly owner: string,
    private readonly client: StoredOAuthClientInformation,
    readonly redirectUrl: string,
  ) {}

  get clientMetadata(): OAuthClientMetadata {
    return { redirect_uris: [this.redirectUrl], grant_types: ['authorization_code', 'refresh_token'] };
  }

  clientInformation() {
    return this.client;
  }

  tokens() {
    return this.store.get<StoredOAuthTokens>(`tokens/${this.owner}`);
  }

  saveTokens(tokens: StoredOAuthTokens) {
    return this.store.set(`tokens/${this.owner}`, tokens);
  }

  async codeVerifier() {
    return (await this.store.get<string>(`verifier/${this.owner}`)) ?? '';
  }

  saveCodeVerifier(verifier: string) {
    return this.store.set(`verifier/${this.owner}`, verifier, LINK_MS);
  }

  discoveryState() {
    return this.store.get<OAuthDiscoveryState>(`discovery/${this.owner}`);
  }

  saveDiscoveryState(state: OAuthDiscoveryState) {
    return this.store.set(`discovery/${this.owner}`, state);
  }

  async invalidateCredentials(scope: 'all' | 'client' | 'tokens' | 'verifier' | 'discovery') {
    const kinds = scope === 'all' ? ['tokens', 'verifier', 'discovery'] : [scope];
    await Promise.all(kinds.map((kind) => this.store.delete(`${kind}/${this.owner}`)));
  }

  /** The link reaches the user in the call's error, or from `connections.signInUrl`. */
  redirectToAuthorization() {}
}
