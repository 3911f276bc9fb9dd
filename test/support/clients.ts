import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as V1Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as V1Stdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as V1Http } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { afterTest } from './cleanup.js';

/** An SDK v1 client, and a v2 client in each era. */
export const CLIENTS = ['v1', 'legacy', 'modern'];
export const ERAS = ['legacy', 'modern'];
export const MODERN = '2026-07-28';

/** `target` is a URL, the arguments of a Node process, or a transport. `notices` gathers what the server announces. */
export async function connect(kind, target, { headers, onElicit, ...options } = {}) {
  const info = { name: 'test', version: '1' };
  const capabilities = onElicit ? { elicitation: { form: {} } } : {};
  const v1 = kind === 'v1';
  const versionNegotiation = { mode: kind === 'modern' ? { pin: MODERN } : 'legacy' };
  const client = v1
    ? new V1Client(info, { capabilities })
    : new Client(info, { capabilities, versionNegotiation, ...options });
  if (onElicit)
    client.setRequestHandler(v1 ? ElicitRequestSchema : 'elicitation/create', ({ params }) =>
      onElicit(params),
    );

  let transport = target;
  let streams = 0;
  if (typeof target === 'string') {
    const counting = (url, init) =>
      fetch(url, init).then((response) => ((streams += init.method === 'GET' && response.ok), response));
    transport = new (v1 ? V1Http : StreamableHTTPClientTransport)(new URL(target), {
      requestInit: { headers },
      fetch: counting,
    });
  } else if (Array.isArray(target)) {
    transport = new (v1 ? V1Stdio : StdioClientTransport)({
      command: process.execPath,
      args: target,
      stderr: 'ignore',
    });
  }
  const notices = [];
  client.fallbackNotificationHandler = async (notice) => void notices.push(notice);
  afterTest(() => client.close());
  await client.connect(transport);

  return Object.assign(client, {
    notices,
    /** How many GET streams it has opened. */
    streams: () => streams,
    call: (name, args = {}, callOptions = undefined) => {
      const params = { name, arguments: args };
      return v1 ? client.callTool(params, undefined, callOptions) : client.callTool(params, callOptions);
    },
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
  });
}

export const textOf = (result) => result.content.map((block) => block.text).join('\n');

export const envelope = (capabilities = {}) => ({
  'io.modelcontextprotocol/protocolVersion': MODERN,
  'io.modelcontextprotocol/clientInfo': { name: 'test', version: '1' },
  'io.modelcontextprotocol/clientCapabilities': capabilities,
});

/** A request's body and headers, as a client of the era would send them. */
export function requestOf(era, method, params = {}, { id = 1, capabilities } = {}) {
  const body = { jsonrpc: '2.0', id, method, params };
  if (era === 'legacy') return { body, headers: { 'mcp-protocol-version': '2025-11-25' } };
  body.params = { ...params, _meta: { ...envelope(capabilities), ...params._meta } };
  const name = params.name ?? params.uri;
  return {
    body,
    headers: { 'mcp-protocol-version': MODERN, 'mcp-method': method, ...(name && { 'mcp-name': name }) },
  };
}

export function send(url, { body, headers }, init = {}) {
  return fetch(url, {
    method: 'POST',
    body: typeof body === 'string' ? body : JSON.stringify(body),
    ...init,
    headers: {
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      ...headers,
      ...init.headers,
    },
  });
}

/** Sends, and reads the JSON-RPC messages of a response of either kind. */
export async function post(url, request, init) {
  const response = await send(url, request, init);
  const text = await response.text();
  const streamed = response.headers.get('content-type')?.includes('event-stream');
  const texts = streamed
    ? [...text.matchAll(/^data: (.+)$/gm)].map((match) => match[1])
    : [text].filter(Boolean);
  const messages = texts.flatMap((one) => JSON.parse(one));
  return { status: response.status, headers: response.headers, text, messages, message: messages.at(-1) };
}
