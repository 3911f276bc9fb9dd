import type { McpServerStatus } from '../client/mcp.connections.js';
import type { RemoteServer } from '../client/remote-server.js';
import { quote } from '../support/text.js';
import type { ServerReport } from './console.types.js';

const MAX_WITHHELD = 200;

export function reportOf(
  { name, entry, shared, clients }: RemoteServer,
  status: McpServerStatus,
): ServerReport {
  const { state, tools, protocol, error, withheld = {} } = status;
  return {
    name,
    transport: 'command' in entry ? 'stdio' : 'url' in entry ? (entry.type ?? 'http') : 'custom',
    state,
    tools,
    protocol,
    lastError: error ?? shared?.supervisor.lastFault?.message,
    retryInMs: shared?.supervisor.retryInMs,
    withheld: Object.entries(withheld).slice(0, MAX_WITHHELD),
    users: shared
      ? undefined
      : { open: clients.length, ready: clients.filter(({ supervisor }) => supervisor.connection).length },
  };
}

/** What is wrong with a server now, each as a sentence and then its fix. Its log may quote a child, and is not used. */
export function warningsOf(
  { name, shared }: RemoteServer,
  { state, error, withheld = {} }: McpServerStatus,
): string[] {
  const server = `MCP server ${quote(name)}`;
  const count = Object.keys(withheld).length;
  const down =
    state === 'unauthorized'
      ? `${server} waits for a sign-in. Complete that with McpConnections.finishAuth.`
      : `${server} is not available: ${error}. Check its entry in mcpServers. The app's log has the details.`;
  return [
    error !== undefined && down,
    count > 0 &&
      `${server} has ${count} withheld ${count === 1 ? 'tool' : 'tools'}. Deal with the reasons, which are under Servers.`,
    shared?.catalog.unmatched && `${server}: ${shared.catalog.unmatched}`,
  ].filter((warning) => typeof warning === 'string');
}
