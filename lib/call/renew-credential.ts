import { logFailure } from '../support/log.js';
import { sleep } from '../support/waiting.js';
import { credentialOf, logFor } from './app-credential.js';
import type { Call } from './call.js';
import { ToolError } from './tool.error.js';
import { outdateUser } from './user-fields.js';

const RETRY_MS = 500;

/**
 * Asks `server.actAs` again, when a job starts and after a wait for the user. Resolves to the refusal, if the call may
 * not go on. A call without such a credential always may.
 */
export async function renewCredential(call: Call): Promise<ToolError | undefined> {
  const { operation, options, runtime } = call;
  const credential = credentialOf(options);
  if (!credential) return undefined;
  outdateUser(call.request);
  try {
    if (!(await isRevoked(call)) && (await credential.applyTo(call.request as never))) return undefined;
    return accessEnded(operation.displayName);
  } catch (cause) {
    const reference = logFailure(logFor(runtime.log, options), 'server.actAs failed', cause);
    // A call that has not been admitted is a job at its start, so nothing of it has run.
    const [what, code] = call.admittedAs ? ['stopped', undefined] : ['not run', 'UNAVAILABLE' as const];
    const message = `${operation.displayName} was ${what}, because its user could not be looked up. Reference: ${reference}`;
    return new ToolError(message, { code, cause });
  }
}

/** The error for a call whose user is gone, or has revoked the client's grant. */
export function accessEnded(displayName: string): ToolError {
  return new ToolError(`${displayName} was stopped, because its user is no longer signed in.`, {
    code: 'FORBIDDEN',
  });
}

/** Waits out an outage of the store, for as long as the call lasts. */
async function isRevoked(call: Call): Promise<boolean> {
  for (; call.isRunning; await sleep(RETRY_MS)) {
    const verdict = await call.runtime.isRevoked?.(call.options.auth);
    if (verdict !== 'unknown') return verdict === true;
  }
  return true;
}
