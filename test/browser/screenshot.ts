// Takes the picture of the console that the README shows, from the sample: `npm run screenshot`.
import { launchChromium, openPage } from '../support/browser.js';
import { runCleanups } from '../support/cleanup.js';
import { freePort, startNode } from '../support/processes.js';

const browser = await launchChromium();
try {
  const sample = startNode(['sample/dist/main.js'], { env: { PORT: await freePort() } });
  const [url] = await sample.printed(/http:\S+\/mcp-console\?key=[\w-]+/);
  const page = await openPage(browser, { viewport: { width: 1280, height: 720 }, deviceScaleFactor: 1.5 });
  await page.goto(`${url}#/tools/teas_update`);
  for (const name of ['Sign in', 'Continue']) await page.getByRole('button', { name }).click();
  await page.getByLabel('Username').fill('staff');
  await page.getByLabel('Password').fill('black tea');
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Signed in' }).waitFor();
  await page.getByLabel(/^id/).fill('2');
  await page.getByLabel('price').fill('9.5');
  await page.getByRole('button', { name: 'Call' }).click();
  await page.getByText('Done').waitFor();
  await page.screenshot({ path: 'docs/console.png' });
} finally {
  await runCleanups();
  await browser.close();
}
