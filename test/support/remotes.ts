import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { boot } from './app.js';
import { afterTest, folderWith } from './cleanup.js';
import { fixture, startNode } from './processes.js';

export const REMOTE = fixture('remote-server.js');
export const REMOTE_KINDS = ['stdio v1', 'stdio v2', 'http v1', 'http v2', 'sse v1'];

/** A file in which real servers note what they have done. */
export function newJournal() {
  const path = join(folderWith({ journal: '' }), 'journal');
  const lines = () => readFileSync(path, 'utf8').split('\n').filter(Boolean);
  return {
    env: { JOURNAL: path },
    lines,
    pids: () => lines().flatMap((line) => (line.startsWith('pid') ? Number(line.slice(4)) : [])),
  };
}

/** A real server of one of the `REMOTE_KINDS`, and the entry that reaches it. */
export async function realRemote(kind, port = 0, program = REMOTE) {
  const journal = newJournal();
  const { env } = journal;
  const args = [program, ...kind.split(' ')];
  const kill = () => process.kill(journal.pids().at(-1), 'SIGKILL');
  // The limit is generous for the sake of a busy machine.
  const shared = { connectTimeoutMs: 20_000 };
  if (kind.startsWith('stdio'))
    return {
      journal,
      entry: { ...shared, command: process.execPath, args, env },
      kill,
      restart: async () => {},
    };
  const start = async (at) => (await startNode([...args, String(at)], { env }).printed(/http:\S+/))[0];
  const url = await start(port);
  return { journal, entry: { ...shared, url }, kill, restart: () => start(new URL(url).port) };
}

/** A handler that writes these members of the JSON-RPC response itself. */
export const raw =
  (members, { status = 200, streams = false, headers } = {}) =>
  (_params, response, { id }) => {
    const text = JSON.stringify({ jsonrpc: '2.0', id, ...members });
    response.writeHead(status, {
      'content-type': streams ? 'text/event-stream' : 'application/json',
      ...headers,
    });
    response.end(streams ? `data: ${text}\n\n` : text);
  };

export const listed = (name, more) => ({ name, inputSchema: { type: 'object' }, ...more });

/**
 * A 2025 server whose answers a test writes, for faults that no SDK would commit. A handler returns a result,
 * or nothing if it has dealt with the response itself. `GET` handles the notice stream, and `stale` any request with
 * an old session id.
 */
export async function scriptedRemote(handlers = {}) {
  const remote = {
    tools: [listed('t')],
    session: 'one',
    received: [],
    count: (method) => remote.received.filter((message) => message.method === method).length,
  };
  const defaults = {
    initialize: () => ({
      protocolVersion: '2025-11-25',
      capabilities: { tools: {} },
      serverInfo: { name: 'scripted', version: '1' },
    }),
    ping: () => ({}),
    'tools/list': () => ({ tools: remote.tools }),
    'tools/call': ({ name }) => ({ content: [{ type: 'text', text: name }] }),
  };
  const server = createServer(async (request, response) => {
    if (request.method === 'GET' && handlers.GET) return handlers.GET(response);
    if (request.method !== 'POST') return response.writeHead(405).end();
    const message = JSON.parse(await readText(request));
    const handler = handlers[message.method] ?? defaults[message.method];
    if ((request.headers['mcp-session-id'] ?? remote.session) !== remote.session)
      return handlers.stale ? handlers.stale({}, response, message) : response.writeHead(404).end();
    remote.received.push(message);
    if (!handler) return response.writeHead('id' in message ? 400 : 202).end();
    const result = await handler(message.params ?? {}, response, message);
    if (!result) return;
    response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': remote.session });
    response.end(
      JSON.stringify({ jsonrpc: '2.0', id: message.id, ...('error' in result ? result : { result }) }),
    );
  }).listen(0, '127.0.0.1');
  afterTest(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return Object.assign(remote, { url: `http://127.0.0.1:${server.address().port}/mcp` });
}

/** An app whose one server, `far`, is a `scriptedRemote`. `options` go to its entry. */
export async function bootWithRemote(handlers, options) {
  const remote = await scriptedRemote(handlers);
  return { remote, ...(await boot({ mcpServers: { far: { url: remote.url, ...options } } })) };
}
