import { PassThrough } from 'node:stream';
import { serverHostOf } from '../../lib/server/stdio/bootstrap-stdio.js';
import { LineTransport } from '../../lib/server/stdio/line.transport.js';
import { serveConnection } from '../../lib/server/stdio/serve-connection.js';
import { until } from './waiting.js';

/** The stdio side of an app, without a process. `next` resolves to each line that it writes, parsed. */
export function overLines(moduleRef, parse = JSON.parse) {
  const host = serverHostOf(moduleRef);
  const input = new PassThrough();
  const lines = [];
  const write = async (line) => void lines.push(parse(String(line)));
  const transport = new LineTransport(input, write, host.app.runtime.limits, host.pendingBytes);
  serveConnection(host, transport, {});
  const send = (message) =>
    void input.write(`${typeof message === 'string' ? message : JSON.stringify(message)}\n`);
  const next = () => until(() => lines.shift());
  return { host, transport, send, next, ask: (message) => (send(message), next()) };
}

export const rpc = (id, method, params) => ({ jsonrpc: '2.0', id, method, params });

export const hello = (protocolVersion, capabilities = {}) =>
  rpc(0, 'initialize', { protocolVersion, capabilities, clientInfo: { name: 'test', version: '1' } });
