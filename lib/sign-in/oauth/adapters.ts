import type { Adapter, AdapterPayload } from 'oidc-provider';
import { keyOf } from '../../store/record.store.js';
import { IDLE_MS, isUsedUp } from '../grants.js';
import { SignInRefusal } from '../refusal.js';
import type { SignInParts } from '../sign-in.parts.js';

/** A registered client that no user has approved is forgotten after this time. */
const UNAPPROVED_MS = 86_400_000;
const APPROVED_MS = 365 * 86_400_000;
/** A used code is kept at least this long, so that a second use is seen for what it is. */
const USED_CODE_MS = 10 * 60_000;

/** The one scope of OpenID Connect that every grant has. `oidc-provider` refuses a grant with no scope at all. */
export const ALWAYS_GRANTED = 'offline_access';

/** What our routes and `oidc-provider` pass each other during one request. */
export interface RequestState {
  /** The open sign-in. It is stored as a part of our own record. */
  interaction?: AdapterPayload;
  /** An error that `oidc-provider` has caught, and that we answer ourselves. */
  fault?: unknown;
}

const nothing = async (): Promise<undefined> => undefined;

/** Keeps nothing. So there is no session of ours, and tokens need no removal: they die with their grant. */
const FORGETFUL: Adapter = {
  upsert: nothing,
  find: nothing,
  findByUid: nothing,
  findByUserCode: nothing,
  consume: nothing,
  destroy: nothing,
  revokeByGrantId: nothing,
};

/** How `oidc-provider` keeps each kind of its records. */
export function adapterFor(kind: string, parts: SignInParts, stateOf: () => RequestState): Adapter {
  const { store, grants } = parts;
  // A record's id is the token or the code itself, so it is left out even of the sealed value.
  const stored: Adapter = {
    ...FORGETFUL,
    upsert: (id, payload, seconds) =>
      store.set(keyOf(kind, id), { ...payload, jti: undefined }, seconds ? seconds * 1000 : UNAPPROVED_MS),
    async find(id) {
      const payload = await store.get<AdapterPayload>(keyOf(kind, id));
      return payload && { ...payload, jti: id };
    },
  };

  switch (kind) {
    case 'Client':
    case 'AccessToken':
    case 'ReplayDetection':
      return stored;
    case 'AuthorizationCode':
      return { ...stored, consume: (code) => useCode(code, parts) };
    case 'RefreshToken':
      return { ...FORGETFUL, find: (token) => findRefreshToken(token, parts) };
    case 'Grant':
      return { ...FORGETFUL, find: (id) => findGrant(id, parts), destroy: (id) => grants.end(id) };
    case 'Interaction':
      return {
        ...FORGETFUL,
        upsert: async (_id, payload) => void (stateOf().interaction = payload),
        find: async () => stateOf().interaction,
      };
    default:
      return FORGETFUL;
  }
}

/** Call it whenever a client gets tokens. It does nothing for a client that has not registered. */
export async function keepClient(clientId: string, { store }: SignInParts): Promise<void> {
  await store.update(keyOf('Client', clientId), (value) =>
    value ? { value, ttlMs: APPROVED_MS } : undefined,
  );
}

/** `oidc-provider` looks for an earlier use and then marks the code, and two requests could both get in between. */
async function useCode(code: string, { store, grants }: SignInParts): Promise<void> {
  const before = await store.update<AdapterPayload>(
    keyOf('AuthorizationCode', code),
    (stored) => stored && { value: { ...stored, consumed: true }, ttlMs: USED_CODE_MS },
  );
  if (before && !before.consumed) return;
  if (before) await grants.end(before.grantId as string);
  throw new SignInRefusal(400, 'invalid_grant', 'The code has been used already.');
}

async function findGrant(id: string, { grants }: SignInParts): Promise<AdapterPayload | undefined> {
  const grant = await grants.find(id);
  if (!grant) return undefined;
  return {
    jti: id,
    accountId: grant.subject,
    clientId: grant.client.id,
    openid: { scope: ALWAYS_GRANTED },
    resources: { [grant.resource]: grant.scopes.join(' ') },
    exp: whileGrantLives(),
  };
}

async function findRefreshToken(
  token: string,
  { grants, refreshTokens }: SignInParts,
): Promise<AdapterPayload | undefined> {
  const refresh = refreshTokens.read(token);
  const grant = refresh && (await grants.find(refresh.grantId));
  if (!refresh || !grant) return undefined;
  return {
    ...refresh,
    jti: token,
    accountId: grant.subject,
    clientId: grant.client.id,
    resource: grant.resource,
    scope: [ALWAYS_GRANTED, ...grant.scopes].join(' '),
    consumed: isUsedUp(grant, refresh.rotations),
    exp: whileGrantLives(),
  };
}

/** An `exp` that has not come yet. The store removes a grant that has expired. */
function whileGrantLives(): number {
  return Math.floor((Date.now() + IDLE_MS) / 1000);
}
