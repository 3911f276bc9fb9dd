import { once } from 'node:events';
import { createServer } from 'node:http';
import { APP_GUARD } from '@nestjs/core';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { defineTool, JwksVerifier } from 'nestjs-mcp-tools';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connect, ERAS, post, requestOf, textOf } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const issuer = 'https://login.example';
const resource = 'https://shop.example/mcp';
const METADATA = '/.well-known/oauth-protected-resource/mcp';
const [keys, otherKeys] = [await generateKeyPair('ES256'), await generateKeyPair('ES256')];
const tools = [
  defineTool({ name: 'me', execute: (_input, { auth }) => auth.extra.sub }),
  defineTool({ name: 'write', scopes: ['orders:write'], execute: () => 'written' }),
];

async function bearing(claims, key = keys.privateKey) {
  const payload = {
    iss: issuer,
    aud: resource,
    sub: 'ann',
    exp: Date.now() / 1000 + 600,
    scope: 'mcp',
    ...claims,
  };
  return {
    headers: {
      authorization: `Bearer ${await new SignJWT(payload).setProtectedHeader({ alg: 'ES256' }).sign(key)}`,
    },
  };
}

async function jwksVerifier() {
  const body = JSON.stringify({ keys: [await exportJWK(keys.publicKey)] });
  const server = createServer((_request, response) =>
    response.setHeader('connection', 'close').end(body),
  ).listen(0, '127.0.0.1');
  afterTest(() => server.close());
  await once(server, 'listening');
  return new JwksVerifier({ issuer, jwksUri: `http://127.0.0.1:${server.address().port}` });
}

describe.each(PLATFORMS)('a resource server on %s', (platform) => {
  const start = ({ verifier, providers = [], visible, ...options } = {}) =>
    serve({
      platform,
      tools,
      providers: [
        { provide: 'verifier', useFactory: verifier ? () => verifier : jwksVerifier },
        ...providers,
      ],
      server: { auth: { verifier: 'verifier', issuer, resource, scopes: ['mcp'] }, visible },
      ...options,
    });

  it('publishes its metadata at the root, outside the prefix and the guards', async () => {
    const { origin } = await start({
      main: (app) => app.setGlobalPrefix('api'),
      providers: [{ provide: APP_GUARD, useValue: { canActivate: () => false } }],
    });
    expect(await (await fetch(origin + METADATA)).json()).toMatchObject({
      resource,
      authorization_servers: [issuer],
      scopes_supported: ['mcp'],
    });
  });

  it('challenges a token that is missing, expired, forged, or for another audience or issuer', async () => {
    const { url } = await start();
    const tokens = [
      {},
      await bearing({ exp: 1 }),
      await bearing({}, otherKeys.privateKey),
      await bearing({ aud: 'https://other.example' }),
      await bearing({ iss: 'https://other.example' }),
    ];
    for (const token of tokens) {
      const { status, headers } = await post(url, requestOf('modern', 'tools/list'), token);
      expect([status, headers.get('www-authenticate')]).toEqual([
        401,
        expect.stringContaining(`resource_metadata="https://shop.example${METADATA}"`),
      ]);
    }
    expect(textOf(await (await connect('v1', url, await bearing())).call('me'))).toBe('ann');
  });

  it.each([
    ['throws', (token) => Promise.reject(new Error(`database down for ${token}`))],
    [
      'names another audience',
      (token) => ({ token, scopes: ['mcp'], expiresAt: 2 ** 32, resource: new URL('https://other.example') }),
    ],
  ])('answers 401 when a verifier %s', async (_fault, verifyAccessToken) => {
    const { url, log } = await start({ verifier: { verifyAccessToken } });
    const { status, text } = await post(url, requestOf('legacy', 'tools/list'), {
      headers: { authorization: 'Bearer hunter2' },
    });
    expect(status).toBe(401);
    expect(text).not.toContain('database');
    expect(log.text()).not.toContain('hunter2');
  });

  it.each(ERAS)('asks a %s client to step up to the scopes of a tool', async (era) => {
    const { url } = await start();
    const request = requestOf(era, 'tools/call', { name: 'write' });
    const { status, headers } = await post(url, request, await bearing());
    expect([status, headers.get('www-authenticate')]).toEqual([
      403,
      expect.stringMatching(/insufficient_scope.*scope="mcp orders:write"/),
    ]);
    expect(
      textOf((await post(url, request, await bearing({ scope: 'mcp orders:write' }))).message.result),
    ).toBe('written');
  });

  it.each(ERAS)('neither lists nor calls what is not visible (%s)', async (era) => {
    const { url } = await start({ visible: async (_tool, { auth }) => auth.extra.sub === 'ann' });
    expect(await (await connect(era, url, await bearing())).names()).toEqual(['me', 'write']);
    const stranger = await connect(era, url, await bearing({ sub: 'bo' }));
    expect(await stranger.names()).toEqual([]);
    for (const name of ['me', 'write']) expect((await failureOf(stranger.call(name))).code).toBe(-32602);
  });
});

describe('a tool with scopes', () => {
  it('is refused when there is no token at all, also with skipGuards', async () => {
    const { url, registry } = await serve({ tools });
    expect((await (await connect('modern', url)).call('write')).isError).toBe(true);
    await expect(registry.call('write', {}, { skipGuards: true })).rejects.toMatchObject({
      code: 'FORBIDDEN',
    });
  });

  it('runs in the process for a caller who has them', async () => {
    const { registry } = await boot({ tools });
    expect(textOf(await registry.call('write', {}, { auth: { scopes: ['orders:write'] } }))).toBe('written');
  });
});
