import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { afterTest } from './cleanup.js';

const keys = await generateKeyPair('RS256');
const keySet = { keys: [{ ...(await exportJWK(keys.publicKey)), kid: 'one', use: 'sig' }] };

export const now = () => Math.floor(Date.now() / 1000);

export function sign(claims, header = {}) {
  return new SignJWT({ iat: now(), exp: now() + 600, ...claims })
    .setProtectedHeader({ alg: 'RS256', kid: 'one', ...header })
    .sign(keys.privateKey);
}

export const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });

/**
 * An authorization server on loopback that approves every request, and keeps their queries in `asked`.
 * `claimsFor` makes a token's claims from such a query. While `fault` is set, it answers in the server's place.
 */
export async function startIssuer(claimsFor = undefined) {
  const issuer = { asked: [], fault: undefined, keySet };
  const server = createServer(async (request, response) => {
    response.setHeader('connection', 'close');
    if (issuer.fault) return issuer.fault(response);
    const json = (body) => response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
    const { pathname, searchParams } = new URL(request.url, issuer.url);
    if (pathname === '/keys') return json(issuer.keySet);
    if (pathname === '/authorize') return json(String(issuer.asked.push(Object.fromEntries(searchParams))));
    if (pathname === '/token') {
      const query = issuer.asked[new URLSearchParams(await text(request)).get('code') - 1];
      return json({
        token_type: 'Bearer',
        access_token: await sign({ iss: issuer.url, ...claimsFor(query) }),
      });
    }
    return json({
      issuer: issuer.url,
      authorization_endpoint: `${issuer.url}authorize`,
      token_endpoint: `${issuer.url}token`,
      response_types_supported: ['code'],
      code_challenge_methods_supported: ['S256'],
    });
  }).listen(0, '127.0.0.1');
  afterTest(() => server.close());
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}/`;
  return Object.assign(issuer, { url, jwksUri: `${url}keys` });
}
