import { withErrorPrefix } from '../../support/errors.js';
import { quote } from '../../support/text.js';
import { checkEntry, type McpServerEntry, type PerUserServerEntry } from '../server-entry.js';
import type { AnyAuthProvider, ConnectionUser } from './connection-user.js';

/** What an entry's functions have given for one user. */
export interface Resolved {
  env?: Record<string, string | undefined>;
  authProvider?: AnyAuthProvider;
}

/** The entry of an ordinary connection, with one user's credentials. */
export function entryFor(
  name: string,
  entry: PerUserServerEntry,
  user: ConnectionUser,
  { env, authProvider }: Resolved,
): McpServerEntry {
  const { perUser, ...own }: Record<string, unknown> = { ...entry };
  const { authProvider: makeProvider, transport } = own;
  if (typeof own.env === 'function') own.env = env;
  if (typeof makeProvider === 'function') own.authProvider = authProvider;
  if (typeof transport === 'function') own.transport = (): unknown => transport.call(entry, user.caller);
  withErrorPrefix(`MCP server ${quote(name)}, for a user`, () => checkEntry(name, own));
  if (authProvider) own.authProvider = user.providerFrom(authProvider, makeProvider as never);
  return own as unknown as McpServerEntry;
}

export function isSameEnv(a: Resolved['env'] = {}, b: Resolved['env'] = {}): boolean {
  for (const name in a) if (a[name] !== b[name]) return false;
  for (const name in b) if (a[name] !== b[name]) return false;
  return true;
}
