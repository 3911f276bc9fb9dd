import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as send } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-mcp-tools/redis';
import { describeStore } from '../sign-in/store-suite.js';
import { launchChromium, openPage } from '../support/browser.js';
import { afterTest, folderWith } from '../support/cleanup.js';
import { startHost } from '../support/host.js';
import { bearer, CALLBACK, newBrowser, newClient } from '../support/oauth-by-hand.js';
import { fixture, freePort, startNode, typescript } from '../support/processes.js';
import { callWith } from '../support/shop.js';
import { startRedis, taskClient } from '../support/tasks.js';
import { until } from '../support/waiting.js';

describeStore('on Redis', async () => {
  const redis = await startRedis('--appendonly', 'yes', '--appendfsync', 'always', '--dir', folderWith());
  return {
    connect: () => new RedisStore(redis.url),
    async dump() {
      const client = new Redis(redis.url);
      const keys = await client.keys('*');
      const [values, lifetimes] = [
        await client.mget(keys),
        await Promise.all(keys.map((key) => client.pttl(key))),
      ];
      client.disconnect();
      expect(Math.min(...lifetimes)).toBeGreaterThan(0);
      return JSON.stringify([keys, values]);
    },
    fail: () => redis.process.kill(),
    recover: () => redis.start(),
  };
});

async function startShop(options, env) {
  const port = options.port ?? (await freePort());
  const shop = startNode(typescript(fixture('shop-replica.ts')), {
    env: { SHOP: JSON.stringify({ ...options, port }), ...env },
  });
  const [, origin] = await shop.printed(/Listening at (\S+)/);
  return Object.assign(shop, { port, origin });
}

async function listening(server) {
  afterTest(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

describe('two replicas', () => {
  it('share a sign-in, step by step, and keep it through a restart', async () => {
    const [ports, turns] = [
      [await freePort(), await freePort()],
      [0, 0],
    ];
    const balancer = createServer((request, response) => {
      const index = turns[0] > turns[1] ? 1 : 0;
      turns[index]++;
      const { method, url: path, headers } = request;
      const passed = send(
        { host: '127.0.0.1', port: ports[index], agent: false, method, path, headers },
        (answer) =>
          answer
            .on('error', () => response.destroy())
            .pipe(response.writeHead(answer.statusCode, answer.headers)),
      );
      request.pipe(passed.on('error', () => response.destroy()));
      response.on('close', () => passed.destroy());
    });
    const url = `http://127.0.0.1:${await listening(balancer)}`;
    const { url: redis } = await startRedis();
    const startBoth = () =>
      Promise.all(
        ['express', 'fastify'].map((platform, index) =>
          startShop({ url, redis, platform, port: ports[index] }),
        ),
      );
    const first = await startBoth();

    const browser = await launchChromium();
    afterTest(() => browser.close());
    const page = await openPage(browser);
    const askUser = async (link) => {
      await page.goto(link);
      await page.getByLabel('Username').fill('ann');
      await page.getByLabel('Password').fill('password of ann');
      await page.getByRole('button', { name: 'Sign in and allow' }).click();
    };
    const hosts = [
      await startHost('v1', `${url}/mcp`, askUser),
      await startHost('modern', `${url}/mcp`, askUser),
    ];
    for (const host of hosts) expect(await host.call('orders_mine')).toBe('orders of ann');

    await Promise.all(first.map((replica) => replica.kill()));
    const second = await startBoth();
    for (const host of hosts) {
      expect(await host.call('orders_mine')).toBe('orders of ann');
      host.expireToken();
      expect([await host.call('orders_mine'), host.signIns]).toEqual(['orders of ann', 1]);
      expect([await host.call('orders_cancel', { id: '7' }), host.signIns]).toEqual(['ann cancelled 7', 2]);
    }

    const [, host] = hosts;
    const { tokens } = host.kept;
    const task = await taskClient(`${url}/mcp`, bearer(tokens)).call('wait');
    const worker = await until(() => second.find(({ stdout }) => stdout.includes('A job of ann runs')));
    await callWith(`${second.find((replica) => replica !== worker).origin}/mcp`, tokens, 'leave');
    await until(async () => (await callWith(`${worker.origin}/mcp`, tokens)) === 401);
    expect([await host.call('orders_mine'), host.signIns]).toEqual(['orders of ann', 3]);
    expect(JSON.stringify(await taskClient(`${url}/mcp`, bearer(host.kept.tokens)).ended(task))).toContain(
      'no longer signed in',
    );

    const logs = [...first, ...second].map(({ stdout, stderr }) => stdout + stderr).join();
    for (const secret of [tokens.access_token, tokens.refresh_token, 'password of'])
      expect(logs).not.toContain(secret);
  }, 120_000);
});

describe('a client with a metadata document', () => {
  /** Serves documents over HTTPS on loopback. The app has to be started with `env`, to trust its certificate. */
  async function startDocuments() {
    const folder = folderWith();
    const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(folder, name));
    const subject = ['-subj', '/CN=documents', '-addext', 'subjectAltName=IP:127.0.0.1'];
    execFileSync(
      'openssl',
      ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-keyout', key, '-out', cert, ...subject],
      { stdio: 'ignore' },
    );
    const [documents, asked] = [new Map(), []];
    const server = createHttpsServer(
      { key: readFileSync(key), cert: readFileSync(cert) },
      ({ url }, response) => {
        asked.push(url);
        const { status = 200, ...document } = documents.get(url) ?? { status: 404 };
        response
          .writeHead(status, { 'content-type': 'application/json', location: '/good' })
          .end(JSON.stringify(document));
      },
    );
    const host = `127.0.0.1:${await listening(server)}`;
    const publish = (path, fields) => {
      const client_id = `https://${host}${path}`;
      documents.set(path, {
        client_id,
        client_name: 'Documented host',
        redirect_uris: ['http://127.0.0.1/callback'],
        ...fields,
      });
      return client_id;
    };
    return { host, publish, asked, env: { NODE_EXTRA_CA_CERTS: cert } };
  }

  it('signs in without registering, and a bad document gets a page', async () => {
    const { host: documentHost, publish, env } = await startDocuments();
    const { origin } = await startShop({}, env);
    const clientMetadataUrl = publish('/good', {
      scope: 'unknown',
      grant_types: ['authorization_code', 'unknown'],
    });
    const browser = newBrowser(origin);
    for (const kind of ['v1', 'modern']) {
      const askUser = async (link) => {
        const form = await browser.open(link);
        expect(form.text).toContain(`It comes from <strong>${documentHost}</strong>`);
        await fetch((await browser.submit(form, { username: 'bob', password: 'password of bob' })).leftFor);
      };
      const host = await startHost(kind, `${origin}/mcp`, askUser, { clientMetadataUrl });
      expect([await host.call('orders_mine'), host.kept.client.client_id]).toEqual([
        'orders of bob',
        clientMetadataUrl,
      ]);
    }

    const faults = [
      { client_id: clientMetadataUrl },
      { redirect_uris: ['https://elsewhere.example/callback'] },
      { client_secret: 'a secret' },
      { client_name: 'x'.repeat(6000) },
      { client_name: undefined },
      { status: 302 },
      { status: 500 },
    ];
    for (const [index, fields] of faults.entries()) {
      const client = await newClient(origin, {
        client_id: publish(`/bad-${index}`, fields),
        redirect_uris: [CALLBACK],
      });
      expect(await browser.open(client.link())).toMatchObject({ status: 400, leftFor: undefined });
    }
    const unreachable = await newClient(origin, { client_id: publish('/down', { status: 503 }) });
    expect((await unreachable.refresh({ refresh_token: 'any' })).error).toBe('temporarily_unavailable');
  }, 60_000);

  it('is not fetched from loopback by an app that is public', async () => {
    const { publish, asked, env } = await startDocuments();
    const { origin } = await startShop({ url: 'https://shop.example', redis: (await startRedis()).url }, env);
    const client = await newClient(origin, { client_id: publish('/good') });
    expect([(await newBrowser(origin).open(client.link())).status, asked]).toEqual([400, []]);
  }, 60_000);
});
