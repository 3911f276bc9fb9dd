import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { pipeline } from 'node:stream';
import { afterTest } from '../support/cleanup.js';

/** Gives each request to the next replica. `targets` may be changed, as a health check would. */
export async function roundRobin(targets) {
  let turn = 0;
  const server = createServer((request, response) => {
    const { method, headers } = request;
    const upstream = forward(targets[turn++ % targets.length], { method, headers }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    request.pipe(upstream).on('error', () => response.destroy());
    response.on('close', () => response.writableFinished || upstream.destroy());
  }).listen(0, '127.0.0.1');
  afterTest(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/mcp`;
}
