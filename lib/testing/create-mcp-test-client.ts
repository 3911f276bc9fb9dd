import { Client } from '@modelcontextprotocol/client';
import type { INestApplicationContext } from '@nestjs/common';
import type { Question } from '../call/call-context.js';
import type { ElicitHandler } from '../call/call.types.js';
import { MODERN_VERSION } from '../protocol/era.js';
import { serverHostOf } from '../server/stdio/bootstrap-stdio.js';
import { type ConnectionOptions, serveConnection } from '../server/stdio/serve-connection.js';
import { linkedPair } from './linked-pair.js';

/** Who the test client is. Guards see `request`, such as `{ user }` or `{ headers }`. */
export interface McpTestClientOptions extends ConnectionOptions {
  /** Default: `'modern'`, which is 2026-07-28. */
  protocol?: 'modern' | 'legacy';
  /** Answers `confirm` and `elicit`. Without it, the client cannot be asked. */
  onElicit?: ElicitHandler;
}

/**
 * An MCP SDK client, connected in memory to a testing module or an app. It initializes the module if you have
 * not, and closes when the module does.
 */
export async function createMcpTestClient(
  moduleRef: Pick<INestApplicationContext, 'get' | 'init'>,
  { protocol = 'modern', onElicit, ...connection }: McpTestClientOptions = {},
): Promise<Client> {
  const serverHost = serverHostOf(moduleRef);
  if (!serverHost.started) await moduleRef.init();
  const client = new Client(
    { name: 'test-client', version: '1.0.0' },
    {
      versionNegotiation: { mode: protocol === 'modern' ? { pin: MODERN_VERSION } : 'legacy' },
      capabilities: onElicit && { elicitation: { form: {} } },
    },
  );
  if (onElicit) {
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) =>
      onElicit(params as Question, { signal: mcpReq.signal }),
    );
  }
  const [near, far] = linkedPair();
  serveConnection(serverHost, far, connection);
  await client.connect(near);
  return client;
}
