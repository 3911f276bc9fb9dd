import { z } from 'zod';
import { defineTool } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { bundle, launchChromium, openPage } from '../support/browser.js';

/** A host: it calls the tool that its address names, and shows that tool's page under the bridge of `ext-apps`. */
const HOST = `
  import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
  import { AppBridge, getToolUiResourceUri, PostMessageTransport } from '@modelcontextprotocol/ext-apps/app-bridge';

  const { tool: name, mode } = Object.fromEntries(new URLSearchParams(location.search));
  const info = { name: 'host', version: '1' };
  const client = new Client(info, { versionNegotiation: { mode } });
  await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', location.href)));
  const tool = (await client.listTools()).tools.find((one) => one.name === name);
  const [page] = (await client.readResource({ uri: getToolUiResourceUri(tool) })).contents;
  const result = await client.callTool({ name, arguments: {} });

  const frame = document.body.appendChild(Object.assign(document.createElement('iframe'), { sandbox: 'allow-scripts' }));
  const bridge = new AppBridge(client, info, { serverTools: {} });
  bridge.oninitialized = () => bridge.sendToolInput({ arguments: {} }).then(() => bridge.sendToolResult(result));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = page.text;
`;

const COUNTER = `
  import { App } from '@modelcontextprotocol/ext-apps';

  const app = new App({ name: 'counter', version: '1' });
  const show = ({ structuredContent }) => (document.querySelector('output').textContent = structuredContent.count);
  app.ontoolresult = show;
  document.querySelector('button').onclick = () => app.callServerTool({ name: 'add', arguments: { by: 2 } }).then(show);
  await app.connect();
`;

const pageWith = async (body, script) =>
  `<!doctype html><link rel="icon" href="data:,"><body>${body}<script type="module">${await bundle(script)}</script>`;

describe.each(['legacy', 'auto'])('an MCP App in Chromium (%s)', (mode) => {
  let browser, host;
  beforeAll(async () => ([browser, host] = await Promise.all([launchChromium(), pageWith('', HOST)])));
  afterAll(() => browser.close());

  async function show(tool, options) {
    const main = (app) => app.use('/host', (_request, response) => response.send(host));
    const { origin, registry } = await serve({
      main,
      appOptions: { forceCloseConnections: true },
      ...options,
    });
    const calls = [];
    registry.calls$.subscribe(({ name, outcome }) => calls.push(`${name} ${outcome}`));
    const page = await openPage(browser);
    await page.goto(`${origin}/host?tool=${tool}&mode=${mode}`);
    return { page, frame: page.frameLocator('iframe'), calls };
  }

  it('shows our page with the result, and calls a tool from it', async () => {
    let count = 40;
    const html = await pageWith('<output></output><button>Add</button>', COUNTER);
    const tools = [
      defineTool({ name: 'counter', ui: { html }, execute: () => ({ count }) }),
      defineTool({
        name: 'add',
        ui: { visibility: ['app'] },
        inputSchema: z.object({ by: z.number() }),
        execute: ({ by }) => ({ count: (count += by) }),
      }),
    ];
    const { page, frame, calls } = await show('counter', { tools });
    await frame.getByText('40').waitFor();
    await frame.getByRole('button').click();
    await frame.getByText('42').waitFor();
    expect([calls, page.errors]).toEqual([['counter ok', 'add ok'], []]);
  });

  it("shows a real server's page through a gateway, and calls that server's tool from it", async () => {
    const args = ['node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js', '--stdio'];
    const clock = {
      command: process.execPath,
      args,
      expose: 'all',
      required: true,
      connectTimeoutMs: 20_000,
    };
    const { page, frame, calls } = await show('clock__get-time', { mcpServers: { clock } });
    const time = frame.locator('#server-time').filter({ hasText: /^\d{4}-\d\d-\d\dT/ });
    const first = await time.textContent();
    await frame.getByRole('button', { name: 'Get Server Time' }).click();
    await time.filter({ hasNotText: first }).waitFor();
    expect([calls, page.errors]).toEqual([['clock__get-time ok', 'clock__get-time ok'], []]);
  });
});
