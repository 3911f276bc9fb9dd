// A bare MCP client. The SDK's would cost more than the app under test, and cannot stop reading.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Waits until `condition` gives something. The case's own time limit ends a wait that is in vain. */
export async function until(condition, pauseMs = 20) {
  for (;;) {
    const value = await condition();
    if (value) return value;
    await sleep(pauseMs);
  }
}

const clientInfo = { name: 'load', version: '1' };
const capabilities = { elicitation: { form: {} } };
let lastId = 0;

async function send(app, method, headers, body) {
  const sent = request(app.url, {
    method,
    headers: { accept: 'application/json, text/event-stream', ...headers },
  });
  const [response] = await once(sent.end(body), 'response');
  // A case may leave a response unread until its app is gone.
  for (const stream of [sent, response]) stream.on('error', () => {});
  return response;
}

export const post = (app, headers, body) =>
  send(app, 'POST', { 'content-type': 'application/json', ...headers }, JSON.stringify(body));

/** Sends a request in the `'legacy'` or `'modern'` era, and gives the response unread. */
export function open(app, method, params = {}, { era = 'modern', headers, extensions } = {}) {
  const isModern = era === 'modern';
  const envelope = isModern && {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientInfo': clientInfo,
    'io.modelcontextprotocol/clientCapabilities': { ...capabilities, extensions },
  };
  const subject = params.name ?? params.uri ?? params.taskId;
  return post(
    app,
    {
      'mcp-protocol-version': isModern ? '2026-07-28' : '2025-11-25',
      ...(isModern && { 'mcp-method': method, ...(subject && { 'mcp-name': subject }) }),
      ...headers,
    },
    { jsonrpc: '2.0', id: ++lastId, method, params: { ...params, _meta: { ...envelope, ...params._meta } } },
  );
}

/** Gives the `result` or `error` of a request, with its `status`, its size in `bytes`, and the `notices` before it. */
export async function ask(app, method, params, options) {
  const response = await open(app, method, params, options);
  const body = await text(response);
  const messages = body.startsWith('{') ? [body] : (body.match(/(?<=^data: )\{.*/gm) ?? []);
  const notices = messages.map((message) => JSON.parse(message));
  return { ...notices.pop(), notices, status: response.statusCode, bytes: Buffer.byteLength(body) };
}

/** Calls a tool. The answer also has the `text` of its first block or of its error. */
export async function call(app, name, args = {}, { _meta, ...options } = {}) {
  const answer = await ask(app, 'tools/call', { name, arguments: args, _meta }, options);
  return { ...answer, text: answer.result?.content?.[0]?.text ?? answer.error?.message };
}

/** Starts a 2025 session, and gives the options for its requests. */
export async function startSession(app) {
  const greeting = { protocolVersion: '2025-11-25', capabilities, clientInfo };
  const response = await open(app, 'initialize', greeting, { era: 'legacy' });
  await text(response);
  return { era: 'legacy', headers: { 'mcp-session-id': response.headers['mcp-session-id'] } };
}

/** Opens a 2025 session's stream of notices. */
export const listen = (app, session) => send(app, 'GET', session.headers);

/** Like `times`, for work that opens connections: only a few are under way at once. */
export async function inBatches(count, make) {
  const made = [];
  while (made.length < count)
    made.push(
      ...(await Promise.all(times(Math.min(10, count - made.length), (index) => make(made.length + index)))),
    );
  return made;
}
