import { once } from 'node:events';
import { createServer } from 'node:http';
import { jest } from '@jest/globals';
import { exportJWK, generateKeyPair } from 'jose';
import Provider from 'oidc-provider';
import { afterTest } from './cleanup.js';

const { privateKey } = await generateKeyPair('RS256', { extractable: true });
const jwks = { keys: [await exportJWK(privateKey)] };
const LIFETIMES = ['AccessToken', 'Grant', 'IdToken', 'Interaction', 'RefreshToken', 'Session'];

/** A real authorization server on loopback, with one client. It rotates refresh tokens, and revokes a grant on reuse. */
export async function startAuthorizationServer(redirectUrl) {
  const server = createServer().listen(0, '127.0.0.1');
  afterTest(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const client = { client_id: 'gateway', client_secret: 'secret of the gateway' };
  // It warns that its store in memory and its login page are only for development.
  const warnings = jest.spyOn(console, 'warn').mockImplementation(() => {});
  const provider = new Provider(issuer, {
    jwks,
    clients: [
      { ...client, redirect_uris: [redirectUrl], grant_types: ['authorization_code', 'refresh_token'] },
    ],
    cookies: { keys: ['key of the cookies'] },
    ttl: Object.fromEntries(LIFETIMES.map((kind) => [kind, 600])),
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    rotateRefreshToken: true,
    features: {
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ scope: 'crm crm:admin' }) },
    },
  });
  warnings.mockRestore();
  provider.on('server_error', (_context, error) => console.error(error));
  const authority = {
    issuer,
    client: { ...client, issuer },
    /** The `grant_type` of each request for tokens. */
    grants: [],
    /** While it is set, requests for tokens wait for it, and get the status that it resolves to, if any. */
    fault: undefined,
    /** What a resource server would learn by introspection. */
    lookUp: (token) => provider.AccessToken.find(token),
    expire: async (token) => (await provider.AccessToken.find(token)).destroy(),
    revoke: (token) =>
      fetch(`${issuer}/token/revocation`, {
        method: 'POST',
        body: new URLSearchParams({ ...client, token }),
      }),
  };
  provider.use(async (context, next) => {
    if (context.path !== '/token') return next();
    const status = await authority.fault?.();
    if (status) return void (context.status = status);
    await next();
    authority.grants.push(context.oidc.params.grant_type);
  });
  server.on('request', provider.callback());
  return authority;
}

/** Opens a link as a browser would, logs in and consents, or declines. Gives the URL that it is sent back to. */
export async function approve(link, login, { declines = false } = {}) {
  const cookies = new Map();
  let [url, body] = [new URL(link), undefined];
  while (url.origin === new URL(link).origin) {
    const headers = { cookie: [...cookies].map((pair) => pair.join('=')).join('; ') };
    const response = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const cookie of response.headers.getSetCookie()) cookies.set(...cookie.split(';')[0].split('='));
    const page = await response.text();
    if (response.status >= 400)
      throw new Error(`The authorization server answered ${response.status}: ${page}`);
    const prompt = response.ok && /name="prompt" value="(\w+)"/.exec(page)[1];
    body = prompt && !declines ? new URLSearchParams({ prompt, login, password: 'any' }) : undefined;
    if (!body) url = new URL(prompt ? `${url}/abort` : response.headers.get('location'), url);
  }
  return url;
}
