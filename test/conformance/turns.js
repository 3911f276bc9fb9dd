// The suite starts the clients of all its scenarios at once. On a small machine they starve each other and its mock
// servers, whose timeouts then fail a scenario by chance. So the clients take turns.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { availableParallelism } from 'node:os';

/** Resolves to the environment in which `waitForTurn` works. A turn lasts until its process ends. */
export async function offerTurns() {
  const queue = [];
  const admit = () => queue.slice(0, availableParallelism()).forEach((socket) => socket.write('go'));
  const server = createServer((socket) => {
    queue.push(socket);
    socket.on('error', () => {}).on('close', () => (queue.splice(queue.indexOf(socket), 1), admit()));
    admit();
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { TURNS_PORT: String(server.address().port) };
}

export async function waitForTurn() {
  if (!process.env.TURNS_PORT) return;
  const socket = connect(Number(process.env.TURNS_PORT), '127.0.0.1');
  await once(socket, 'data');
  socket.unref();
}
