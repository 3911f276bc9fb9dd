// The client under test: for each scenario, a new app with one entry in mcpServers. This process prints the port at
// which client.js hands scenarios over. Once its stdin closes it has to end by itself, as an app that has closed would.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { inspect } from 'node:util';
import { NestFactory } from '@nestjs/core';
import { McpConnections, McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { authProviderFor } from './auth-providers.js';

// The suite starts all scenarios at once. They take turns, so that each has its own log and none starves the mock
// servers, whose timeouts would then fail a scenario by chance.
let lastTurn = Promise.resolve();
const server = createServer(async (socket) => {
  socket.on('error', () => {});
  const [line] = await once(createInterface(socket), 'line');
  lastTurn = lastTurn.then(async () => socket.end(JSON.stringify(await outcomeOf(JSON.parse(line)))));
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('end', () => server.close()).resume();

async function outcomeOf(job) {
  const log = [];
  const record = (...parts) => void log.push(parts.join(' '));
  // The SDK warns there of what these providers leave out.
  console.warn = record;
  try {
    await runScenario(job, { log: record, warn: record, error: record });
    return { log, failed: false };
  } catch (error) {
    return { log: [...log, inspect(error)], failed: true };
  }
}

async function runScenario({ scenario, context, url }, logger) {
  const authProvider = scenario.startsWith('auth/') ? authProviderFor(scenario, context) : undefined;
  const suite = {
    url,
    authProvider,
    prefix: '',
    connectTimeoutMs: 60_000,
    onElicit: () => ({ action: 'accept', content: {} }),
  };
  const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { suite } })];
  const app = await NestFactory.createApplicationContext(
    { module: class AppModule {}, imports },
    { logger, abortOnError: false },
  );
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
    do await step().catch((error) => logger.error(error.message));
    while (await signIn());
  }

  try {
    await withSignIn(async () => {});
    for (const call of callsToMake(scenario, context, registry))
      await withSignIn(() => registry.call(call.name, call.arguments));
  } finally {
    await app.close();
  }
}

function callsToMake(scenario, context, registry) {
  if (scenario === 'json-schema-2020-12-preservation') {
    const schema = registry.get('json_schema_2020_12_tool').inputSchema;
    return [{ name: 'json_schema_echo', arguments: { schema } }];
  }
  const tools = registry.list();
  return (
    context.toolCalls ?? tools.map(({ name, inputSchema }) => ({ name, arguments: exampleFor(inputSchema) }))
  );
}

function exampleFor({ properties = {}, required = [] }) {
  return Object.fromEntries(
    required.map((name) => [
      name,
      { number: 2, integer: 2, boolean: true, object: {} }[properties[name].type] ?? 'text',
    ]),
  );
}
