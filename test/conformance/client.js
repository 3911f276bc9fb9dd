// The client under test: an app with one entry in mcpServers. The suite passes the server's URL.
import { waitForTurn } from './turns.js';

await waitForTurn();
const { NestFactory } = await import('@nestjs/core');
const { McpConnections, McpToolsModule, ToolRegistry } = await import('nestjs-mcp-tools');
const { authProviderFor } = await import('./auth-providers.js');

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: json = '{}' } = process.env;
const context = JSON.parse(json);
const authProvider = scenario.startsWith('auth/') ? authProviderFor(scenario, context) : undefined;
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
  const query = signInsLeft > 0 && authProvider?.takeRedirect?.();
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

function callsToMake() {
  if (scenario === 'json-schema-2020-12-preservation') {
    const schema = registry.get('json_schema_2020_12_tool').inputSchema;
    return [{ name: 'json_schema_echo', arguments: { schema } }];
  }
  const tools = registry.list();
  return (
    context.toolCalls ?? tools.map(({ name, inputSchema }) => ({ name, arguments: exampleFor(inputSchema) }))
  );
}

try {
  await withSignIn(async () => {});
  for (const call of callsToMake()) await withSignIn(() => registry.call(call.name, call.arguments));
} finally {
  await app.close();
}
