import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { waitWhile } from '../../support/waiting.js';

const SWEEP_MS = 20;

/**
 * Node's `server.close()` waits for sockets that fall idle after it was called, and for those that never
 * carried a request. MCP clients leave both behind: Node's `fetch` opens one after each aborted stream.
 */
export class IdleSockets {
  private readonly sockets = new Set<Socket>();

  constructor(private readonly server: Server) {
    server.on('addContext' in server ? 'secureConnection' : 'connection', (socket: Socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
    });
  }

  /** Node takes a socket for idle once its response has ended, though megabytes may still wait to be sent. */
  flushed(ms: number): Promise<void> {
    return waitWhile(() => [...this.sockets].some((socket) => socket.writableLength > 0), ms, SWEEP_MS);
  }

  /** Acts only once the server has stopped listening, since the app may serve its routes a while longer. */
  endAtClose(): void {
    const { server, sockets } = this;
    if (!server.listening) return;
    const sweep = setInterval(() => {
      if (server.listening) return;
      server.closeIdleConnections?.();
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    }, SWEEP_MS).unref();
    server.once('close', () => clearInterval(sweep));
  }
}
