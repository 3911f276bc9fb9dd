import type { Verdict } from './call-chain.js';
import type { Caller } from './call.types.js';
import { callerIn } from './caller.js';
import { clientErrorStatus } from './failure.js';
import type { Identities } from './identity.js';

const NO_LONGER_THERE = [404, 409, 410];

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
  return identities.of(callerIn(options)).owner === owner || isOwnerByGuards(owner, identities, askGuards);
}

/** Whether the tool's guards let the caller through, as the owner. */
export async function isOwnerByGuards(
  owner: string,
  identities: Identities,
  askGuards: () => Promise<Verdict>,
): Promise<boolean> {
  const { refusal, caller } = await askGuards();
  const isSame = identities.of(caller).owner === owner;
  // The call itself may have removed or changed what a guard looks for after the sign-in.
  if (isSame && NO_LONGER_THERE.includes(clientErrorStatus(refusal?.cause) ?? 0)) return true;
  // A rate limit or a fault says nothing about whose it is, and "not found" would make a model do the work again.
  if (refusal && refusal.code !== 'FORBIDDEN') throw refusal;
  return !refusal && isSame;
}
