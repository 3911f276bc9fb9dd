// The client under test: an app with one entry in mcpServers. The suite passes the server's URL.
import { BrowserlessProvider } from './oauth-provider.js';
import { waitForTurn } from './turns.js';

await waitForTurn();
const { NestFactory } = await import('@nestjs/core');
const { McpConnections, McpToolsModule, ToolRegistry } = await import('nestjs-mcp-tools');

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: json = '{}' } = process.env;
const context = JSON.parse(json);
const authProvider = scenario.startsWith('auth/') ? new BrowserlessProvider(context) : undefined;
const suite = {
  url: process.argv.at(-1),
  authProvider,
  prefix: '',
  connectTimeoutMs: 60_000,
  onElicit: () => ({ action: 'accept', content: {} }),
};

const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { suite } })];
const app = await NestFactory.createApplicationContext({ module: class AppModule {}, imports });
const [registry, connections] = [app.get(ToolRegistry), app.get(McpConnections)];

let signInsLeft = 2;

/** Does what the app's redirect route would, if the user has been sent to sign in. */
async function signIn() {
  const query = signInsLeft > 0 && authProvider?.takeRedirect();
  if (query) signInsLeft--;
  if (query) await connections.finishAuth('suite', query);
  return Boolean(query);
}

async function withSignIn(step) {
  do await step().catch((error) => console.error(error.message));
  while (await signIn());
}

function exampleFor({ properties = {}, required = [] }) {
  return Object.fromEntries(
    required.map((name) => [
      name,
      { number: 2, integer: 2, boolean: true, object: {} }[properties[name].type] ?? 'text',
    ]),
  );
}

try {
  await withSignIn(async () => {});
  const calls =
    context.toolCalls ??
    registry.list().map(({ name, inputSchema }) => ({ name, arguments: exampleFor(inputSchema) }));
  for (const call of calls) await withSignIn(() => registry.call(call.name, call.arguments));
} finally {
  await app.close();
}
