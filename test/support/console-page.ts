import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { launchChromium, openPage } from './browser.js';
import { serveConsole } from './console.js';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

/**
 * Gives the tests of a `describe` a way to open an app's console. A test fails if its page logs an error, other than the
 * browser's own line on a request that the test has made to fail, which `page.allowed` then names.
 */
export function useConsolePages() {
  let browser;
  const pages = [];
  beforeAll(async () => (browser = await launchChromium()));
  afterAll(() => browser.close());
  afterEach(() => {
    const unexpected = ({ errors, allowed }) => errors.filter((error) => !allowed?.test(error));
    expect(pages.splice(0).flatMap(unexpected)).toEqual([]);
  });

  return async (hash, { context, appOptions, ...options } = {}) => {
    const app = await serveConsole({
      ...options,
      appOptions: { forceCloseConnections: true, ...appOptions },
    });
    const page = await openPage(browser, { permissions: ['clipboard-read', 'clipboard-write'], ...context });
    pages.push(page);
    await page.goto(`${app.address}#/${hash}`);
    return {
      ...app,
      page,
      result: page.getByRole('region', { name: 'Result' }),
      press: (name, within = page) => within.getByRole('button', { name, exact: true }).click(),
      go: (to) => page.evaluate((next) => (globalThis.location.hash = next), `#/${to}`),
    };
  };
}

export function sees(within, text) {
  return within.getByText(text).first().waitFor();
}

/** What axe finds to be serious or critical. */
export async function axeFindings(page) {
  await page.evaluate(AXE);
  const { violations, passes } = await page.evaluate('axe.run()');
  expect(passes.map(({ id }) => id)).toContain('color-contrast');
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(' ')}`);
}
