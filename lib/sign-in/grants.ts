import { randomUUID } from 'node:crypto';
import { keyOf, type RecordStore } from '../store/record.store.js';
import { digest } from '../support/text.js';
import type { SignInRequest } from './sign-in-requests.js';

/** A client that a user has connected, as a "connected apps" page lists it. */
export interface SignInGrant {
  /** For `McpSignIn.revoke`. */
  readonly id: string;
  readonly client: SignInRequest['client'];
  readonly scopes: string[];
  readonly createdAt: Date;
}

/** What one consent has allowed. Every code and token of that sign-in works only while this record exists. */
export interface Grant {
  readonly subject: string;
  readonly client: SignInRequest['client'];
  readonly resource: string;
  readonly scopes: string[];
  readonly createdAt: number;
  /** How many of its refresh tokens have been replaced. It is missing until the client has fetched its first tokens. */
  readonly rotations?: number;
  /** When the last few were replaced, the latest last. */
  readonly rotatedAt?: number[];
}

/** A grant ends when its client has not refreshed for this long. */
export const IDLE_MS = 30 * 86_400_000;
/** Long enough for the client to exchange its code. */
const UNUSED_MS = 5 * 60_000;
/** A refresh token still works for this long after it was replaced, since hosts send a refresh twice. */
const GRACE_MS = 10_000;
const REMEMBERED_ROTATIONS = 8;
const MAX_FOR_A_USER = 100;

export function grantKey(id: string): string {
  return keyOf('Grant', id);
}

/** Whether the refresh token with this number has been replaced, and its time of grace is over. */
export function isUsedUp({ rotations = 0, rotatedAt = [] }: Grant, number: number): boolean {
  return number < rotations && Date.now() - (rotatedAt.at(number - rotations) ?? 0) > GRACE_MS;
}

/** The grants in the store, and for each user the list of their ids. */
export class Grants {
  /** `onEnded` gets the id of each grant that is revoked. */
  constructor(
    private readonly store: RecordStore,
    private readonly onEnded: (id: string) => void,
  ) {}

  /** Resolves to the id. If the user has too many, those end that have gone longest without new tokens. */
  async create(allowed: Omit<Grant, 'createdAt'>): Promise<string> {
    const id = randomUUID();
    const listed = await this.listed(allowed.subject);
    const usedAt = ({ grant }: { grant?: Grant }): number => grant?.rotatedAt?.at(-1) ?? 0;
    const live = listed.filter(({ grant }) => grant).sort((one, other) => usedAt(one) - usedAt(other));
    const surplus = live.slice(0, Math.max(live.length + 1 - MAX_FOR_A_USER, 0));
    await Promise.all(surplus.map((old) => this.end(old.id)));
    // The record comes before its place in the list, or another sign-in could take it for an expired one.
    await this.store.set(grantKey(id), { ...allowed, createdAt: Date.now() }, UNUSED_MS);
    const gone = listed.filter((old) => !old.grant || surplus.includes(old)).map((old) => old.id);
    await this.list(allowed.subject, id, gone);
    return id;
  }

  find(id: string): Promise<Grant | undefined> {
    return this.store.get<Grant>(grantKey(id));
  }

  /**
   * Call it when a client has got new tokens. `rotations` is the number of its new refresh token, counted from 0. That
   * uses up all with a lower number, so a refresh that was sent twice leaves one chain of tokens, and not two.
   */
  async renew(id: string, subject: string, rotations: number): Promise<void> {
    // The list first, since it has to outlast every grant in it.
    await this.list(subject, id);
    await this.store.update<Grant>(grantKey(id), (grant) => {
      if (!grant || rotations <= (grant.rotations ?? -1)) return undefined;
      const rotatedAt = [...(grant.rotatedAt ?? []), Date.now()].slice(-REMEMBERED_ROTATIONS);
      return { value: { ...grant, rotations, rotatedAt }, ttlMs: IDLE_MS };
    });
  }

  async end(id: string): Promise<void> {
    await this.store.delete(grantKey(id));
    this.onEnded(id);
  }

  /** One entry for each client. A client has a grant for each device, and another after each request for more scopes. */
  async byClient(subject: string): Promise<SignInGrant[]> {
    const entries = new Map<string, SignInGrant>();
    for (const { grant } of await this.listed(subject)) {
      if (grant?.rotations === undefined) continue;
      const id = entryIdOf(grant);
      const { scopes = [], createdAt = new Date(grant.createdAt) } = entries.get(id) ?? {};
      entries.set(id, {
        id,
        client: grant.client,
        scopes: [...new Set([...scopes, ...grant.scopes])],
        createdAt,
      });
    }
    return [...entries.values()];
  }

  /** Ends the grants behind one entry of `byClient`, or all of the user's. */
  async revoke(subject: string, entryId?: string): Promise<void> {
    const isMeant = (grant?: Grant): boolean =>
      entryId === undefined || (grant && entryIdOf(grant)) === entryId;
    const meant = (await this.listed(subject)).filter(({ grant }) => isMeant(grant));
    await Promise.all(meant.map(({ id }) => this.end(id)));
  }

  /** Oldest first. An entry has no `grant` if that has ended. */
  private async listed(subject: string): Promise<{ id: string; grant?: Grant }[]> {
    const ids = (await this.store.get<string[]>(keyOf('GrantsOfUser', subject))) ?? [];
    return Promise.all(ids.map(async (id) => ({ id, grant: await this.find(id) })));
  }

  private async list(subject: string, id: string, gone: string[] = []): Promise<void> {
    await this.store.update<string[]>(keyOf('GrantsOfUser', subject), (ids = []) => ({
      value: [...new Set([...ids.filter((other) => !gone.includes(other)), id])],
      ttlMs: 2 * IDLE_MS,
    }));
  }
}

function entryIdOf({ subject, client }: Grant): string {
  return digest(JSON.stringify([subject, client.id]));
}
