import type { AuthInfo } from '@modelcontextprotocol/server';
import type { EndpointVerifier } from '../server/auth/resource-server.js';
import { TokenMemory } from '../server/auth/token-memory.js';
import { keyOf, type RecordStore } from '../store/record.store.js';
import { ignore } from '../support/waiting.js';
import { grantKey } from './grants.js';

/** The fields that we read of what `oidc-provider` stores for an access token. */
interface StoredToken {
  readonly accountId: string;
  readonly clientId: string;
  readonly grantId: string;
  readonly aud: string;
  readonly scope?: string;
  readonly exp: number;
}

/** How soon after a challenge a refresh counts as the client's answer to it. */
const STEP_UP_MS = 5000;

/** The id of the grant behind a token of ours. A job keeps it with the token's other claims. */
export function grantIdOf(auth: Pick<AuthInfo, 'extra'> | undefined): string | undefined {
  return auth?.extra?.grant as string | undefined;
}

/** Verifies the sign-in's own access tokens. A token never changes, so only its grant is looked up for every request. */
export class GrantVerifier implements EndpointVerifier {
  private readonly known = new TokenMemory<StoredToken & { key: string; resource: URL }>();

  constructor(private readonly store: RecordStore) {}

  async verifyAccessToken(token: string): Promise<AuthInfo> {
    let known = this.known.recall(token);
    if (!known) {
      const stored = await this.store.get<StoredToken>(keyOf('AccessToken', token));
      if (!stored) throw new Error('It has expired, or was not issued by McpSignInModule.');
      known = { ...stored, key: grantKey(stored.grantId), resource: new URL(stored.aud) };
      this.known.remember(token, known, stored.exp);
    }
    const { accountId, clientId, grantId, scope, exp, key, resource } = known;
    if (!(await this.store.has(key))) throw new Error('Its grant has been revoked.');
    const scopes = scope ? scope.split(' ') : [];
    return { token, clientId, scopes, expiresAt: exp, resource, extra: { sub: accountId, grant: grantId } };
  }

  /** For `Runtime.isRevoked`. */
  readonly isRevoked = async (auth: Pick<AuthInfo, 'extra'> | undefined): Promise<boolean | 'unknown'> => {
    const id = grantIdOf(auth);
    if (id === undefined) return false;
    return this.store.has(grantKey(id)).then(
      (lives) => !lives,
      () => 'unknown',
    );
  };

  /**
   * A client on MCP SDK v1 answers a challenge for more scopes with a refresh, which can add none, and then gives up. If
   * that refresh is turned down, it asks its user instead. So the challenge is noted for `takeStepUp`.
   */
  async onLegacyStepUp(auth: AuthInfo): Promise<void> {
    await this.store.set(keyOf('StepUp', String(grantIdOf(auth))), true, STEP_UP_MS).catch(ignore);
  }

  /** Whether a refresh of this grant answers a challenge. It is true only once. */
  async takeStepUp(grantId: string): Promise<boolean> {
    return (await this.store.take(keyOf('StepUp', grantId))) !== undefined;
  }
}
