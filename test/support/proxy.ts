import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { pipeline } from 'node:stream';
import { afterTest } from './cleanup.js';

/** Resolves to a proxy's origin. `route` answers a request itself, or returns the URL to pass it on to. */
export async function proxy(route) {
  const server = createServer(async (request, response) => {
    const target = await route(request, response);
    if (typeof target !== 'string') return;
    const { method, headers } = request;
    const upstream = forward(target, { method, headers }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(answer, response, () => {});
    });
    request.pipe(upstream).on('error', () => response.destroy());
    response.on('close', () => response.writableFinished || upstream.destroy());
  }).listen(0, '127.0.0.1');
  afterTest(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** Gives each request to the next replica. `targets` may be changed, as a health check would. */
export async function roundRobin(targets) {
  let turn = 0;
  return `${await proxy(() => targets[turn++ % targets.length])}/mcp`;
}
