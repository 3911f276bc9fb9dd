import { defineTool } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { startNode } from '../support/processes.js';

const CLIENT_PACKAGES =
  /node_modules.(@modelcontextprotocol.client|undici|cross-spawn|@humanwhocodes.momoa)\b/;

/** Boots an app of the CommonJS build in a process of its own, runs `use`, and gives what that returns. */
async function inNewApp(use) {
  const child = startNode([
    '--input-type=commonjs',
    '--eval',
    `const { McpConnections, McpToolsModule, ToolRegistry } = require('./dist/cjs/index.js');
    const imports = [McpToolsModule.forRoot({ basePackages: false })];
    require('@nestjs/core')
      .NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false })
      .then(async (app) => {
        const connections = app.get(McpConnections);
        console.log(JSON.stringify(await (async () => { ${use} })()));
        await app.close();
      });`,
  ]);
  expect([await child.exited, child.stderr]).toEqual([0, '']);
  return JSON.parse(child.stdout);
}

describe('an app without remote servers', () => {
  it("loads none of the client's packages", async () => {
    const files = await inNewApp('return Object.keys(require.cache)');
    expect(files.filter((file) => CLIENT_PACKAGES.test(file))).toEqual([]);
  });

  it('can remove its first server while the client is still loading', async () => {
    const status = await inNewApp(`
      const added = connections.add('far', { transport: () => new Promise(() => {}) });
      await Promise.all([connections.remove('far'), added]);
      return connections.status();`);
    expect(status).toEqual({});
  });

  it("lets a call to a user's own tool wait for the first server, while the client is still loading", async () => {
    const { url } = await serve({ tools: [defineTool({ name: 'hi', execute: () => 'hi' })] });
    const answers = await inNewApp(`
      const ann = { request: { headers: {} } };
      void connections.add('far', { url: '${url}', perUser: { key: () => 'ann' } });
      return Promise.all([app.get(ToolRegistry).call('far__hi', {}, ann), connections.signInUrl('far', ann)]);`);
    expect(answers).toEqual([{ content: [{ type: 'text', text: 'hi' }] }, null]);
  });
});
