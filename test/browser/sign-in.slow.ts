import fastifyHelmet from '@fastify/helmet';
import helmet from 'helmet';
import { defineTool } from 'nestjs-mcp-tools';
import { McpConsoleModule } from 'nestjs-mcp-tools/console';
import { WAYS } from '../fixtures/shop-with-login.js';
import { serve } from '../support/app.js';
import { launchChromium, openPage } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { axeFindings, sees } from '../support/console-page.js';
import { Public } from '../support/existing-app.js';
import { startHost } from '../support/host.js';
import { newClient } from '../support/oauth-by-hand.js';
import { freePort } from '../support/processes.js';
import { callWith, openShop } from '../support/shop.js';
import { until } from '../support/waiting.js';

let browser;
beforeEach(async () => {
  browser = await launchChromium();
  afterTest(() => browser.close());
});

const withHelmet = {
  // The tests have no HTTPS.
  express: (app) =>
    app.use(helmet({ contentSecurityPolicy: { directives: { upgradeInsecureRequests: null } } })),
  fastify: (app) =>
    app.register(fastifyHelmet, { contentSecurityPolicy: { directives: { upgradeInsecureRequests: null } } }),
};

/** What a user does, with the keyboard alone. */
async function typePassword(page, name, password = `password of ${name}`) {
  await page.getByLabel('Username').waitFor();
  for (const text of [name, password]) {
    await page.keyboard.press('Tab');
    await page.keyboard.type(text);
  }
  await page.keyboard.press('Enter');
}

const USER_STEPS = {
  password: async (page, link, name) => {
    await page.goto(link);
    await typePassword(page, name);
  },
  session: async (page, link, name) => {
    await page.goto(link);
    if (new URL(page.url()).pathname === '/login') {
      await page.getByLabel('Name').fill(name);
      await page.keyboard.press('Enter');
    }
    await page.getByRole('button', { name: 'Allow' }).click();
  },
  'own page': async (page, link, name) => {
    await page.context().addCookies([{ name: 'login', value: name, url: new URL(link).origin }]);
    await page.goto(link);
    await page.getByRole('link', { name: 'Allow' }).click();
  },
};

describe.each(WAYS)('with the way %s, and no script', (way) => {
  it.each([
    ['v1', 'express'],
    ['v1', 'fastify'],
    ['legacy', 'fastify'],
    ['modern', 'express'],
  ])('a %s client on %s signs in, refreshes, steps up and is revoked', async (kind, platform) => {
    const { url, signIn } = await openShop({ way, platform, main: withHelmet[platform] });
    const hostOf = async (name) => {
      const page = await openPage(browser, { javaScriptEnabled: false });
      const host = await startHost(kind, url, (link) =>
        USER_STEPS[way](page, link, name).then(() => sees(page, 'Connected')),
      );
      return Object.assign(host, { page });
    };
    const [ann, bob] = [await hostOf('ann'), await hostOf('bob')];
    expect([await ann.call('orders_mine'), await bob.call('orders_mine')]).toEqual([
      'orders of ann',
      'orders of bob',
    ]);

    const { refresh_token } = ann.expireToken();
    expect([await ann.call('orders_mine'), ann.signIns]).toEqual(['orders of ann', 1]);
    expect(ann.kept.tokens.refresh_token).not.toBe(refresh_token);

    expect([await ann.call('orders_cancel', { id: '7' }), ann.signIns]).toEqual(['ann cancelled 7', 2]);
    const grants = await signIn.grants('ann');
    expect(grants).toMatchObject([{ client: { name: 'Test assistant' }, scopes: ['orders:write'] }]);

    await signIn.revoke('ann', grants[0].id);
    await Promise.all([ann.call('orders_mine'), bob.call('orders_mine')]);
    expect([ann.signIns, bob.signIns]).toEqual([3, 1]);
    expect(ann.page.errors.filter((error) => !error.includes('favicon') && !error.includes('404'))).toEqual(
      [],
    );
  });
});

describe('the pages', () => {
  it.each(['light', 'dark'])(
    'can be read in %s on a phone, and filled by a password manager',
    async (colorScheme) => {
      const [{ origin }, session] = [await openShop(), await openShop({ way: 'session' })];
      const page = await openPage(browser, { colorScheme, viewport: { width: 320, height: 640 } });
      const check = async (text) => {
        await sees(page, text);
        expect(await axeFindings(page)).toEqual([]);
        expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(320);
        expect(await page.title()).toContain('Tea shop');
      };
      const client = await newClient(origin, { client_name: 'W'.repeat(200) });
      await page.goto(client.link({ scope: 'orders:write' }));
      await check('Change your orders');
      expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe(
        colorScheme === 'dark' ? 'rgb(17, 19, 23)' : 'rgb(243, 244, 246)',
      );
      expect(
        await page
          .locator('input')
          .evaluateAll((inputs) => inputs.map(({ type, autocomplete }) => `${type} ${autocomplete}`)),
      ).toEqual(['text username', 'password current-password']);

      await typePassword(page, 'ann', 'wrong');
      await check('The username or the password is wrong.');
      expect([
        await page.getByLabel('Username').inputValue(),
        await page.locator(':focus').getAttribute('name'),
      ]).toEqual(['ann', 'password']);
      await page.goto(client.link({ client_id: 'nobody' }));
      await check('The sign-in did not work');

      await page.context().addCookies([{ name: 'login', value: 'ann', url: session.origin }]);
      await page.goto((await newClient(session.origin)).link());
      await check('a program on this device');
    },
  );

  it('cannot be framed, or posted to from another page', async () => {
    const [{ origin, signIn }, other] = [await openShop(), await openShop()];
    const page = await openPage(browser);
    await page.goto((await newClient(origin)).link());
    const form = page.url();
    await page.goto(`${other.origin}/login`);
    const fields = '<input name="username" value="ann"><input name="password" value="password of ann">';
    await page.setContent(
      `<iframe src="${form}"></iframe><form method="post" action="${form}">${fields}<button>Win</button></form>`,
    );
    await until(() => page.errors.some((error) => error.includes('frame-ancestors')));
    await page.getByRole('button').click();
    await sees(page, 'sent from another site');
    expect(await signIn.grants('ann')).toEqual([]);
  });
});

describe('the console', () => {
  it('signs in with a button, calls as that user, refreshes, and signs out', async () => {
    const modules = [McpConsoleModule.forRoot({ decorators: [Public()] })];
    const { log, signIn } = await openShop({ modules, main: withHelmet.express });
    const page = await openPage(browser);

    const press = (name) => page.getByRole('button', { name, exact: true }).click();
    await page.goto(`${/Open the MCP console at (\S+)/.exec(log.text())[1]}#/tools/orders_cancel`);
    await sees(page, /status 401.*Sign in to get a valid token/);

    const begin = () => press('Sign in').then(() => press('Continue'));
    await begin();
    await sees(page, 'Change your orders');
    await press('Cancel');
    await sees(page, 'The sign-in did not work. The user has not allowed it.');
    // Over the list of tools, axe cannot work out the dialog's colours.
    await page.getByRole('link', { name: 'Connect' }).click();
    await press('Sign in');
    expect(await axeFindings(page)).toEqual([]);
    await page.goBack();
    await press('Continue');
    await typePassword(page, 'bob');
    await page.getByRole('button', { name: 'Signed in' }).waitFor();
    expect(new URL(page.url()).search + new URL(page.url()).hash).toBe('#/tools/orders_cancel');

    const cancel = async (id) => {
      await page.getByRole('textbox', { name: 'id' }).fill(id);
      await press('Call');
      await sees(page, `bob cancelled ${id}`);
    };
    await cancel('7');
    await page.clock.setFixedTime(Date.now() + 3_600_000);
    await Promise.all([page.waitForResponse(/\/token$/), cancel('8')]);

    await press('Signed in');
    await press('Sign out');
    await until(async () => (await signIn.grants('bob')).length === 0);
    await sees(page, /status 401/);
  });

  it('signs in at an outside issuer, with a client id', async () => {
    const port = await freePort();
    const resource = `http://127.0.0.1:${port}/mcp`;
    const clients = [{ clientId: 'console', name: 'The console', redirectUris: [`${resource}-console`] }];
    const { origin: issuer } = await openShop({ endpoints: [{ resource }], signIn: { clients } });
    const verifyAccessToken = async (token) => ({
      token,
      clientId: 'console',
      scopes: ['orders:write'],
      expiresAt: Infinity,
      resource,
      extra: { sub: await callWith(`${issuer}/mcp`, { access_token: token }) },
    });
    const { log } = await serve({
      port,
      modules: [McpConsoleModule.forRoot()],
      tools: [defineTool({ name: 'me', execute: (_input, { callerId }) => callerId })],
      server: { auth: { issuer, resource, scopes: ['orders:write'], verifier: { verifyAccessToken } } },
      appOptions: { forceCloseConnections: true },
    });
    const page = await openPage(browser);
    await page.goto(`${/Open the MCP console at (\S+)/.exec(log.text())[1]}#/tools/me`);
    await page.getByRole('button', { name: 'Sign in' }).click();
    await page.getByLabel('Client id').fill('console');
    await page.keyboard.press('Enter');
    await sees(page, 'Change your orders');
    await typePassword(page, 'ann');
    await page.getByRole('button', { name: 'Call' }).click();
    await sees(page, 'orders of ann');
  });
});
