import { type JSONRPCRequest, type Result, Server, type ServerContext } from '@modelcontextprotocol/server';
import { assertInternal } from '../../../support/internals.js';
import type { Session } from './session.js';

/** A server for one request. It can be told what the client said in earlier requests, which other servers answered. */
export class SessionServer extends Server {
  async restore({ id, version, capabilities }: Session, logLevel: string | undefined): Promise<void> {
    const context = { sessionId: id } as ServerContext;
    const clientInfo = { name: 'unknown', version: '' };
    await this.runHandler('initialize', { protocolVersion: version, capabilities, clientInfo }, context);
    if (logLevel) await this.runHandler('logging/setLevel', { level: logLevel }, context);
  }

  protected runHandler(
    method: string,
    params: JSONRPCRequest['params'],
    context: ServerContext,
  ): Promise<Result> {
    const handler = this._getRequestHandler(method);
    assertInternal(
      handler,
      '@modelcontextprotocol/server',
      "Server's own handlers of initialize and logging/setLevel",
    );
    return handler({ jsonrpc: '2.0', id: 0, method, params }, context);
  }
}
