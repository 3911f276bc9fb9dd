import { subtle } from 'node:crypto';
import { jest } from '@jest/globals';
import { defineTool, JwksVerifier } from 'nestjs-mcp-tools';
import { TokenMemory } from '../../lib/server/auth/token-memory.js';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { post, requestOf } from '../support/clients.js';
import { now, sign, startIssuer } from '../support/issuer.js';

const resource = 'https://shop.example/mcp';
const MINUTE = 60_000;

/** Returns the scopes and claims that it finds, and then adds to both. */
const whoami = defineTool({
  name: 'whoami',
  execute(_input, { auth }) {
    const found = { scopes: [...auth.scopes], isAdmin: auth.extra.isAdmin ?? false };
    auth.scopes.push('admin');
    auth.extra.isAdmin = true;
    return found;
  },
});

function spy(object, method) {
  const spied = jest.spyOn(object, method);
  afterTest(() => spied.mockRestore());
  return spied;
}

function advance(ms) {
  const later = Date.now() + ms;
  spy(Date, 'now').mockReturnValue(later);
}

async function start(verifier, endpoints) {
  const auth = { issuer: 'https://login.example', resource, verifier };
  const { origin } = await serve({ tools: [whoami], endpoints, server: { auth } });
  return async (token, path = '/mcp') => {
    const { body, headers } = requestOf('modern', 'tools/call', { name: 'whoami' });
    const { status, message } = await post(origin + path, {
      body,
      headers: { ...headers, authorization: `Bearer ${token}` },
    });
    return status === 200 ? message.result.structuredContent : status;
  };
}

const READER = { scopes: ['read'], isAdmin: false };

describe('a JWT that was seen before', () => {
  async function seen({ claims, Verifier = JwksVerifier, endpoints } = {}) {
    const issuer = await startIssuer();
    const call = await start(new Verifier({ issuer: issuer.url, jwksUri: issuer.jwksUri }), endpoints);
    const token = await sign({ iss: issuer.url, aud: resource, scope: 'read', exp: now() + 3600, ...claims });
    // The first call fetches the keys.
    for (let count = 0; count < 2; count++) expect(await call(token)).toEqual(READER);
    return { issuer, call, token };
  }

  it('is not checked again, and has claims of its own each time', async () => {
    const { call, token } = await seen();
    const checks = spy(subtle, 'verify');
    expect([await call(token), await call(token)]).toEqual([READER, READER]);
    expect(checks).not.toHaveBeenCalled();
    const [header, , signature] = token.split('.');
    const [, otherClaims] = (await sign({ scope: 'admin' })).split('.');
    expect(await call([header, otherClaims, signature].join('.'))).toBe(401);
    expect(checks).toHaveBeenCalledTimes(1);
  });

  it('has the claims of its first check each time, however deeply the app changes them', async () => {
    const issuer = await startIssuer();
    const verifier = new JwksVerifier({ issuer: issuer.url, jwksUri: issuer.jwksUri });
    const realm = { roles: ['reader'], groups: [{ id: 1 }], parent: null };
    const claims = { iss: issuer.url, aud: [resource], scope: 'read', exp: now() + 3600, realm };
    const token = await sign(claims);
    for (let count = 0; count < 4; count++) {
      const { extra } = await verifier.verifyAccessToken(token, { resource: new URL(resource) });
      expect(extra).toEqual(JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString()));
      extra.realm.roles.push('admin');
      extra.realm.groups[0].id++;
      extra.aud.pop();
    }
  });

  it('is refused once it has expired', async () => {
    const { call, token } = await seen({ claims: { exp: now() + 60 } });
    advance(MINUTE + 1000);
    expect(await call(token)).toBe(401);
  });

  it('is refused once the keys are due to be fetched, and its key has gone', async () => {
    const { issuer, call, token } = await seen();
    issuer.keySet = { keys: [] };
    advance(10 * MINUTE);
    expect([await call(token), await call(token)]).toEqual([401, 401]);
  });

  it('is refused when another token has fetched keys without its own', async () => {
    const { issuer, call, token } = await seen();
    issuer.keySet = { keys: [] };
    advance(MINUTE);
    expect(await call(await sign({}, { kid: 'two' }))).toBe(401);
    expect(await call(token)).toBe(401);
  });

  it('is not let in while keys that are due cannot be fetched', async () => {
    const { issuer, call, token } = await seen();
    issuer.fault = (response) => response.writeHead(500).end();
    advance(10 * MINUTE);
    expect(await call(token)).toBe(503);
  });

  it('still meets the checks of a subclass', async () => {
    const revoked = new Set();
    class Verifier extends JwksVerifier {
      verifyAccessToken(token, expected) {
        if (revoked.has(token)) throw new Error('Revoked');
        return super.verifyAccessToken(token, expected);
      }
    }
    const { call, token } = await seen({ Verifier });
    revoked.add(token);
    expect(await call(token)).toBe(401);
  });

  it('is refused at an endpoint with another audience', async () => {
    const endpoints = [{ path: 'mcp' }, { path: 'admin', resource: 'https://shop.example/admin' }];
    const { call, token } = await seen({ endpoints });
    expect(await call(token, '/admin')).toBe(401);
  });
});

describe("a verifier of the app's own", () => {
  const verifierWith = (rememberMs, lifeSeconds = 3600) => ({
    rememberMs,
    verifyAccessToken: jest.fn(async (token, expected) => {
      if (token === 'bad') throw new Error('Unknown');
      const expiresAt = now() + lifeSeconds;
      return { token, clientId: 'a', scopes: ['read'], expiresAt, resource: expected.resource, extra: {} };
    }),
  });

  it('is asked for every request', async () => {
    const verifier = verifierWith(undefined);
    const call = await start(verifier);
    expect([await call('a'), await call('a')]).toEqual([READER, READER]);
    expect(verifier.verifyAccessToken).toHaveBeenCalledTimes(2);
  });

  it.each([
    ['rememberMs has passed', MINUTE, 3600],
    ['the token has expired', 60 * MINUTE, 60],
  ])('is asked again, with rememberMs, when %s', async (_when, rememberMs, lifeSeconds) => {
    const verifier = verifierWith(rememberMs, lifeSeconds);
    const call = await start(verifier);
    expect([await call('a'), await call('a'), await call('b')]).toEqual([READER, READER, READER]);
    expect(verifier.verifyAccessToken).toHaveBeenCalledTimes(2);
    advance(MINUTE);
    await call('a');
    expect(verifier.verifyAccessToken).toHaveBeenCalledTimes(3);
  });

  it('is asked again about a token that it has refused, and for each endpoint', async () => {
    const verifier = verifierWith(MINUTE);
    const endpoints = [{ path: 'mcp' }, { path: 'admin', resource: 'https://shop.example/admin' }];
    const call = await start(verifier, endpoints);
    expect([await call('bad'), await call('bad')]).toEqual([401, 401]);
    expect([await call('a'), await call('a', '/admin')]).toEqual([READER, READER]);
    expect(verifier.verifyAccessToken).toHaveBeenCalledTimes(4);
  });

  it.each([-1, NaN, '60s'])('stops the boot with a rememberMs of %s', async (rememberMs) => {
    await expect(start(verifierWith(rememberMs))).rejects.toThrow('rememberMs must be a number');
  });
});

it('remembers only the 10,000 tokens that were used last', () => {
  const memory = new TokenMemory();
  for (let index = 0; index <= 10_000; index++) memory.remember(`token ${index}`, index, now() + 60);
  expect([0, 1, 10_000].map((index) => memory.recall(`token ${index}`))).toEqual([undefined, 1, 10_000]);
});

it('remembers fewer tokens if they are long', () => {
  const memory = new TokenMemory();
  const token = (index) => String(index).padEnd(8 * 1024, '.');
  for (let index = 0; index <= 1250; index++) memory.remember(token(index), index, now() + 60);
  expect([0, 1, 1250].map((index) => memory.recall(token(index)))).toEqual([undefined, 1, 1250]);
});
