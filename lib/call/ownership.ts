import type { Verdict } from './call-chain.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import type { Identities } from './identity.js';

/**
 * Whether what a tool's call has left behind, such as a task, is this caller's. The user may be signed in only by that
 * tool's own guards, so if the caller is not the owner as it comes, it is compared again after `askGuards`.
 */
export async function isOwner(
  owner: string,
  options: Caller,
  identities: Identities,
  askGuards: () => Promise<Verdict>,
): Promise<boolean> {
  if (identities.of(callerIn(options)).owner === owner) return true;
  const { refusal, caller } = await askGuards();
  // A rate limit or a fault says nothing about whose it is, and "not found" would make a model do the work again.
  if (refusal && refusal.code !== 'FORBIDDEN') throw refusal;
  return !refusal && identities.of(caller).owner === owner;
}
