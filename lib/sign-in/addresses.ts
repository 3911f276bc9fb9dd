import { isLocalHost } from '../support/local-host.js';

const ROOT = '/mcp-sign-in';

/** The paths that the sign-in answers itself, outside the app's prefix and ahead of its middleware. */
export const PATHS = {
  metadata: '/.well-known/oauth-authorization-server',
  authorize: `${ROOT}/authorize`,
  token: `${ROOT}/token`,
  register: `${ROOT}/register`,
  revoke: `${ROOT}/revoke`,
  password: `${ROOT}/password`,
  decide: `${ROOT}/decide`,
  finish: `${ROOT}/finish`,
} as const;

/** The consent page behind the app's `decorators`. It is an ordinary route, below the app's prefix. */
export const CONSENT_PATH = `${ROOT}/consent`;

export function isLoopback({ hostname }: URL): boolean {
  return isLocalHost(hostname);
}

export function isWebAddress({ protocol }: URL): boolean {
  return protocol === 'http:' || protocol === 'https:';
}

/** An absolute URL with these parameters added. `address` may be a path, and may have a query or a fragment of its own. */
export function withQuery(address: string, origin: string, query: Record<string, string>): string {
  const url = new URL(address, origin);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url.href;
}

/** Where a redirect leads, for a user to judge. With a scheme of its own, an address may put any name after that. */
export function destinationOf(redirect: URL): string {
  if (isWebAddress(redirect)) return redirect.host;
  return redirect.host ? `${redirect.protocol}//${redirect.host}` : redirect.protocol;
}
