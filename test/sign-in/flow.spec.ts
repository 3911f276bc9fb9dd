import { once } from 'node:events';
import { get } from 'node:http';
import { Injectable, Module, UnprocessableEntityException, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import express from 'express';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { McpToolsModule } from 'nestjs-mcp-tools';
import { McpSignIn, McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { checkPassword, shopWithLogin } from '../fixtures/shop-with-login.js';
import { PLATFORMS, serve, startListening } from '../support/app.js';
import { post, requestOf } from '../support/clients.js';
import { Public } from '../support/existing-app.js';
import { bearer, CALLBACK, newBrowser, newClient, register } from '../support/oauth-by-hand.js';
import { freePort } from '../support/processes.js';
import { callWith, openShop, skipTime } from '../support/shop.js';
import { failureOf } from '../support/waiting.js';

const json = async (url) => (await fetch(url)).json();
const codeIn = ({ leftFor }) => leftFor.searchParams.get('code');
const signedInAs = (name) => new Map([['login', name]]);

describe.each(PLATFORMS)('signing in on %s', (platform) => {
  it('leads from a 401 to a guarded route, outside the prefix and ahead of all middleware', async () => {
    const seen = [];
    const main = (app) =>
      app.setGlobalPrefix('api').use((request, _response, next) => (seen.push(request.url), next()));
    const { origin } = await openShop({ platform, main });
    const url = `${origin}/api/mcp`;
    const refused = await post(url, requestOf('modern', 'tools/list'));
    const [, metadataUrl] = /resource_metadata="([^"]+)"/.exec(refused.headers.get('www-authenticate'));
    expect(await json(metadataUrl)).toMatchObject({ resource: url, authorization_servers: [origin] });
    expect(await json(`${origin}/.well-known/oauth-authorization-server`)).toMatchObject({
      issuer: origin,
      code_challenge_methods_supported: ['S256'],
      scopes_supported: ['orders:write', 'offline_access'],
    });

    const client = await newClient(origin);
    const [ann, bob] = [await client.signIn('ann', { resource: url }), await client.signIn('bob')];
    expect(ann).toMatchObject({ token_type: 'Bearer', expires_in: 3600, refresh_token: expect.any(String) });
    expect([await callWith(url, ann), await callWith(url, bob)]).toEqual(['orders of ann', 'orders of bob']);
    expect(seen.filter((path) => /sign-in|authorization-server/.test(path))).toEqual([]);
  });

  it("goes by the app's session, through its login page", async () => {
    const shop = await openShop({ platform, way: 'session' });
    const [client, browser] = [await newClient(shop.origin), newBrowser(shop.origin)];
    const login = await browser.open(client.link());
    expect(login.url.searchParams.get('returnTo')).toMatch(/^\/mcp-sign-in\/consent\?request=[\w-]+$/);
    const consent = await browser.open(`${login.url}&username=bob`);
    const back = await browser.submit(consent);
    expect(Object.fromEntries(back.leftFor.searchParams)).toEqual({
      code: expect.any(String),
      state: 'the state',
      iss: shop.origin,
    });
    expect(await shop.call(await client.exchange(codeIn(back)))).toBe('orders of bob');
  });

  it("goes by the app's own page", async () => {
    const shop = await openShop({ platform, way: 'own page' });
    const [client, browser] = [await newClient(shop.origin), newBrowser(shop.origin, signedInAs('ann'))];
    const id = (await browser.open(client.link({ scope: 'orders:write' }))).url.searchParams.get('request');
    expect(await shop.signIn.describe(id)).toEqual({
      client: { id: client.id, name: 'Test host' },
      redirectHost: '127.0.0.1:1',
      isLocal: true,
      resource: shop.url,
      scopes: ['orders:write'],
    });
    const tokens = await client.exchange(codeIn(await browser.open(`/connect/yes?request=${id}`)));
    expect(await shop.call(tokens, 'orders_cancel', { id: '7' })).toBe('ann cancelled 7');
    expect((await failureOf(shop.signIn.describe(id))).getStatus()).toBe(404);
  });
});

describe('the consent', () => {
  it('is asked each time, and the user is never remembered', async () => {
    const shop = await openShop();
    const [client, browser] = [await newClient(shop.origin), newBrowser(shop.origin)];
    for (const username of ['ann', 'bob']) {
      const back = await browser.submit(await browser.open(client.link()), {
        username,
        password: `password of ${username}`,
      });
      expect(await shop.call(await client.exchange(codeIn(back)))).toBe(`orders of ${username}`);
    }
    expect([...browser.cookies.keys()]).toEqual(['mcp-sign-in']);
    expect((await browser.open(client.link({ prompt: 'none' }))).leftFor.searchParams.get('error')).toBe(
      'login_required',
    );
  });

  it.each(['password', 'session', 'own page'])('can be refused, with the way %s', async (way) => {
    const { origin, signIn } = await openShop({ way });
    const browser = newBrowser(origin, signedInAs('ann'));
    const page = await browser.open((await newClient(origin)).link());
    const { leftFor } = await (way === 'own page'
      ? browser.open(await signIn.deny(page.url.searchParams.get('request')))
      : browser.submit(page, { deny: 'yes' }));
    expect(Object.fromEntries(leftFor.searchParams)).toMatchObject({
      error: 'access_denied',
      state: 'the state',
      iss: origin,
    });
    expect(await signIn.grants('ann')).toEqual([]);
  });

  it('is asked again if the session has ended or changed since the page was shown', async () => {
    const { origin } = await openShop({ way: 'session' });
    const browser = newBrowser(origin, signedInAs('ann'));
    const page = await browser.open((await newClient(origin)).link());
    browser.cookies.delete('login');
    expect((await browser.submit(page)).url.pathname).toBe('/login');
    browser.cookies.set('login', 'bob');
    expect(await browser.submit(page)).toMatchObject({
      status: 200,
      leftFor: undefined,
      text: expect.stringContaining('Connect'),
    });
  });

  it('sends a visitor to the login when a guard says false, and a refused user to an error', async () => {
    const refusing = {
      decorators: [Public(), UseGuards({ canActivate: () => false })],
      loginUrl: 'https://login.example/in?x=1',
    };
    const first = await openShop({ way: 'session', signIn: refusing });
    const { leftFor } = await newBrowser(first.origin).open((await newClient(first.origin)).link());
    expect([leftFor.host, leftFor.searchParams.get('x')]).toEqual(['login.example', '1']);
    expect(leftFor.searchParams.get('returnTo')).toContain(`${first.origin}/mcp-sign-in/consent?request=`);

    const { origin } = await openShop({ way: 'session' });
    const page = await newBrowser(origin, signedInAs('banned')).open((await newClient(origin)).link());
    expect(page).toMatchObject({ status: 403, text: expect.stringContaining('may not connect') });
  });

  it('sends a visitor to the login when no guard stops one, and userId finds no user', async () => {
    const { origin } = await openShop({ way: 'session', signIn: { decorators: [Public()] } });
    expect((await newBrowser(origin).open((await newClient(origin)).link())).url.pathname).toBe('/login');
  });

  it("shows the endpoint in the app's own spelling, and none of a client's words", async () => {
    const { origin, url } = await openShop({ endpoints: [{}, { path: 'other' }] });
    const { text } = await newBrowser(origin).open(
      (await newClient(origin)).link({ resource: `${origin}/verified by us/../mcp` }),
    );
    expect([text.includes(url), text.includes('verified')]).toEqual([true, false]);
  });

  it('works in two tabs at once', async () => {
    const { origin } = await openShop({ way: 'session' });
    const [client, browser] = [await newClient(origin), newBrowser(origin, signedInAs('ann'))];
    for (const page of [await browser.open(client.link()), await browser.open(client.link())])
      expect((await client.exchange(codeIn(await browser.submit(page)))).status).toBe(200);
  });
});

describe('a client', () => {
  it.each([
    [
      'has a scheme of its own',
      'cursor://anysphere.cursor-mcp/oauth/callback',
      undefined,
      'cursor://anysphere.cursor-mcp',
    ],
    ['is hosted', 'https://assistant.example/callback', undefined, 'assistant.example'],
    ['has another port each time', 'http://localhost:2/back', 'http://localhost:3/back', 'localhost:3'],
  ])('signs in if it %s', async (_what, registered, redirect_uri = registered, shown) => {
    const shop = await openShop();
    const metadata = {
      redirect_uris: [registered],
      scope: 'openid unknown',
      grant_types: ['authorization_code'],
      logo_uri: '',
    };
    const client = await newClient(shop.origin, metadata);
    const asked = {
      redirect_uri,
      scope: 'openid unknown orders:write',
      nonce: 'n',
      prompt: 'login',
      resource: `${shop.url}/`,
    };
    expect((await newBrowser(shop.origin).open(client.link(asked))).text).toContain(
      `<strong>${shown}</strong>`,
    );
    const tokens = await client.exchange(await client.code('ann', asked), {
      redirect_uri,
      resource: asked.resource,
    });
    expect([tokens.scope, tokens.id_token]).toEqual(['orders:write', undefined]);
    expect(await shop.call(await client.refresh(tokens))).toBe('orders of ann');
  });

  it('may be given by hand, and then needs its secret', async () => {
    const clients = [
      { clientId: 'known', clientSecret: 'its secret', name: 'Known host', redirectUris: [CALLBACK] },
    ];
    const shop = await openShop({ signIn: { clients } });
    const client = await newClient(shop.origin, { client_id: 'known' });
    const code = await client.code();
    expect(await client.exchange(code, { client_secret: 'wrong' })).toMatchObject({
      status: 401,
      error: 'invalid_client',
    });
    expect(await shop.call(await client.exchange(code, { client_secret: 'its secret' }))).toBe(
      'orders of ann',
    );
  });

  it('may prove itself with a key, and each assertion counts once', async () => {
    const shop = await openShop();
    const { publicKey, privateKey } = await generateKeyPair('ES256');
    const client = await newClient(shop.origin, {
      token_endpoint_auth_method: 'private_key_jwt',
      jwks: { keys: [await exportJWK(publicKey)] },
    });
    const proof = async (lifetime) => ({
      client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
      client_assertion: await new SignJWT({ iss: client.id, sub: client.id, aud: shop.origin, jti: lifetime })
        .setProtectedHeader({ alg: 'ES256' })
        .setExpirationTime(lifetime)
        .sign(privateKey),
    });
    const used = await proof('1m');
    const tokens = await client.exchange(await client.code(), used);
    expect(await shop.call(tokens)).toBe('orders of ann');
    for (const wrong of [used, await proof('1y')])
      expect((await client.refresh(tokens, wrong)).error).toBe('invalid_client');
  });

  it('keeps its tokens while its keys cannot be fetched', async () => {
    const { origin } = await openShop();
    const { privateKey } = await generateKeyPair('ES256');
    const jwks_uri = `https://127.0.0.1:${await freePort()}/keys`;
    const client = await newClient(origin, { token_endpoint_auth_method: 'private_key_jwt', jwks_uri });
    const answer = await client.refresh(
      { refresh_token: 'any' },
      {
        client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
        client_assertion: await new SignJWT({ iss: client.id, sub: client.id, aud: origin, jti: 'one' })
          .setProtectedHeader({ alg: 'ES256' })
          .setExpirationTime('1m')
          .sign(privateKey),
      },
    );
    expect(answer).toMatchObject({ status: 503, error: 'temporarily_unavailable' });
  });

  it('is forgotten after a day unless a user has approved it', async () => {
    const { origin } = await openShop();
    const [approved, idle] = [await newClient(origin), await newClient(origin)];
    await approved.signIn();
    skipTime(25 * 3_600_000);
    expect((await newBrowser(origin).open(approved.link())).status).toBe(200);
    expect(await newBrowser(origin).open(idle.link())).toMatchObject({
      status: 400,
      text: expect.stringContaining('invalid_client'),
    });
  });

  it('can call from a page on any site', async () => {
    const { origin } = await openShop();
    const headers = { origin: 'https://host.example', 'access-control-request-method': 'POST' };
    const preflight = await fetch(`${origin}/mcp-sign-in/token`, { method: 'OPTIONS', headers });
    const allowed = [preflight, await register(origin)].map(({ headers }) =>
      headers.get('access-control-allow-origin'),
    );
    expect([preflight.status, allowed]).toEqual([204, ['*', '*']]);
    const form = await fetch(`${origin}/mcp-sign-in/password`, { headers });
    expect(form.headers.has('access-control-allow-origin')).toBe(false);
  });
});

describe('a token', () => {
  it('passes only at its own endpoint, with its own scopes, and for an hour', async () => {
    const shop = await openShop({ endpoints: [{}, { path: 'other' }] });
    const other = `${shop.origin}/other`;
    const client = await newClient(shop.origin);
    const tokens = await client.signIn('ann', { resource: other });
    expect([await callWith(other, tokens), await shop.call(tokens)]).toEqual(['orders of ann', 401]);
    expect(await callWith(other, tokens, 'orders_cancel', { id: '7' })).toBe(403);
    expect((await client.refresh(tokens, { resource: shop.url })).error).toBe('invalid_target');
    expect((await client.refresh(tokens, { scope: 'orders:write' })).error).toBe('invalid_scope');
    expect((await fetch(`${shop.origin}/orders`, { headers: bearer(tokens) })).status).toBe(401);
    expect(await callWith(other, { access_token: tokens.refresh_token })).toBe(401);
    skipTime(3_601_000);
    expect([await callWith(other, tokens), await callWith(other, await client.refresh(tokens))]).toEqual([
      401,
      'orders of ann',
    ]);
  });

  it.each(PLATFORMS)("is for one value of its endpoint's parameter, on %s", async (platform) => {
    const { origin } = await openShop({
      platform,
      endpoints: [{ path: 't/:tenant/mcp' }, { path: 't/:tenant/admin' }, {}],
    });
    const resource = `${origin}/t/acme/mcp`;
    const refused = await post(resource, requestOf('modern', 'tools/list'));
    const [, metadataUrl] = /resource_metadata="([^"]+)"/.exec(refused.headers.get('www-authenticate'));
    expect((await json(metadataUrl)).resource).toBe(resource);

    const client = await newClient(origin);
    const tokens = await client.refresh(await client.signIn('ann', { resource }), { resource });
    const paths = ['/t/acme/mcp', '/t/other/mcp', '/t/acme/admin', '/mcp'];
    expect(await Promise.all(paths.map((path) => callWith(origin + path, tokens)))).toEqual([
      'orders of ann',
      401,
      401,
      401,
    ]);

    const forRoot = bearer(await client.signIn('ann', { resource: `${origin}/mcp` }));
    const [response] = await once(get(origin, { path: '/t/../mcp', headers: forRoot }), 'response');
    expect([401, 404]).toContain(response.resume().statusCode);
  });

  it('has the default scopes if its client names none that exists', async () => {
    const client = await newClient((await openShop({ signIn: { defaultScopes: ['orders:read'] } })).origin);
    const scopeFor = async (scope) =>
      (await client.refresh(await client.signIn('ann', { scope }), { scope })).scope;
    expect([await scopeFor(), await scopeFor('openid'), await scopeFor('orders:write unknown')]).toEqual([
      'orders:read',
      'orders:read',
      'orders:write',
    ]);
  });

  it('is refreshed for as long as it is used every month', async () => {
    const shop = await openShop();
    const client = await newClient(shop.origin);
    let tokens = await client.signIn();
    for (let month = 0; month < 15; month++) {
      skipTime(29 * 86_400_000);
      tokens = await client.refresh(tokens);
    }
    expect([await shop.call(tokens), (await shop.signIn.grants('ann')).length]).toEqual(['orders of ann', 1]);
    skipTime(31 * 86_400_000);
    expect([(await client.refresh(tokens)).error, await shop.signIn.grants('ann')]).toEqual([
      'invalid_grant',
      [],
    ]);
  });

  it('is not refreshed, once, when a 2025 client has just been asked for more scopes', async () => {
    const shop = await openShop();
    const client = await newClient(shop.origin);
    const tokens = await client.signIn();
    expect(await shop.call(tokens, 'orders_cancel', { id: '7' }, 'legacy')).toBe(403);
    expect((await client.refresh(tokens)).error).toBe('consent_required');
    expect(await shop.call(await client.refresh(tokens))).toBe('orders of ann');
  });
});

describe('the set-up', () => {
  it('takes its options from a service that injects McpSignIn, in a testing module on Fastify', async () => {
    @Injectable()
    class Logins {
      constructor(readonly signIn: McpSignIn) {}

      check(name, password) {
        if (!checkPassword(name, password)) throw new UnprocessableEntityException('No such user');
        return 0;
      }
    }
    @Module({ providers: [Logins], exports: [Logins] })
    class LoginModule {}

    const port = await freePort();
    const useFactory = (logins) => ({ url: `http://127.0.0.1:${port}/`, checkPassword: logins.check });
    const modules = [McpSignInModule.forRootAsync({ imports: [LoginModule], inject: [Logins], useFactory })];
    const { app, origin, url } = await serve({ platform: 'fastify', port, modules });
    const client = await newClient(origin);
    expect(
      (await post(url, requestOf('modern', 'tools/list'), { headers: bearer(await client.signIn()) })).status,
    ).toBe(200);
    expect(await app.get(Logins).signIn.grants(0)).toHaveLength(1);
    expect((await failureOf(client.code('nobody'))).message).toMatch(
      /^(?!.*No such user).*password is wrong/s,
    );
  });

  it('works inside a server that has parsed the bodies already', async () => {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const adapter = new ExpressAdapter(express().use(express.urlencoded(), express.json()));
    const app = await NestFactory.create({ module: class App {}, ...shopWithLogin({ url }) }, adapter, {
      logger: false,
      forceCloseConnections: true,
    });
    await startListening(app, port);
    const client = await newClient(url);
    expect(await callWith(`${url}/mcp`, await client.refresh(await client.signIn()))).toBe('orders of ann');
  });

  const url = 'http://localhost:3000';
  const auth = { issuer: url, resource: url, verifier: { verifyAccessToken() {} } };
  const bus = { publish() {}, subscribe() {} };
  it.each([
    [
      { url: 'http://shop.example', checkPassword },
      {},
      'url: passwords and tokens would travel in the clear',
    ],
    [{ url: `${url}/api`, checkPassword }, {}, "url: expected the app's public origin"],
    [{ url: 'https://shop.example', checkPassword }, {}, 'every restart would sign all users out'],
    [{ url }, {}, 'exactly one way'],
    [{ url, checkPassword, consentUrl: '/connect' }, {}, 'exactly one way'],
    [{ url, decorators: [] }, {}, 'decorators and loginUrl need userId'],
    [{ url, consentUrl: '//elsewhere.example' }, {}, 'consentUrl: expected a path'],
    [
      { url, checkPassword, clients: [{ clientId: 'a', name: 'A', redirectUris: ['http://a.example'] }] },
      {},
      'clients.0: redirect_uris',
    ],
    [{ url, checkPassword }, { server: { auth } }, 'McpSignInModule sets server.auth itself'],
    [{ url, checkPassword }, { server: { bus } }, 'Set store to a RedisStore'],
  ])('stops the boot for %j with %j', async (signIn, options, message) => {
    const boot = async () => serve({ ...options, modules: [McpSignInModule.forRoot(signIn)] });
    expect((await failureOf(boot())).message).toContain(message);
  });

  it('says what is missing or misplaced', async () => {
    const bootWith = async (settings, root = McpToolsModule.forRoot({ basePackages: false })) =>
      (
        await failureOf(
          serve({ root, modules: [McpSignInModule.forRootAsync({ useFactory: () => settings })] }),
        )
      ).message;
    expect(await bootWith({ url, userId() {}, decorators: [] })).toContain('Put it beside useFactory');
    expect(await bootWith({ url, userId() {} })).toContain('userId needs decorators');
    expect(await bootWith({ url, checkPassword }, class Nothing {})).toContain(
      'Import McpToolsModule.forRoot() as well',
    );
  });
});
