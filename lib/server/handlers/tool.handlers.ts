import { ProtocolError, ProtocolErrorCode, type Server } from '@modelcontextprotocol/server';
import { toolNotFound } from '../../call/tool.error.js';
import { mapInTurns } from '../../support/turns.js';
import type { Connection } from '../endpoint-catalog.js';
import type { Feature } from '../feature.js';
import { servedTool } from '../served-tool.js';
import { toolAnswer } from '../tool-answer.js';
import { revisionOf } from './connection.js';
import { DispatchedRequest } from './dispatched-request.js';

export function serveTools(server: Server, connection: Connection, features: readonly Feature[]): void {
  const { era, catalog } = connection;

  server.setRequestHandler('tools/list', async () => ({
    tools: await mapInTurns(await catalog.toolList(connection.caller()), (tool) =>
      servedTool(tool, era, revisionOf(server, connection), features),
    ),
  }));

  server.setRequestHandler('tools/call', async ({ params }, mcp) => {
    const request = new DispatchedRequest(server, connection, mcp);
    const target = await catalog.target(params.name, params.arguments, request.caller);
    if (!target) {
      const error = toolNotFound(params.name);
      connection.host.reportRefusal(params.name, params.arguments, request.caller, request.peer, error);
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, error.message);
    }
    const { binding, args } = target;
    const { outcome } = await request.start(binding, args);
    return toolAnswer(outcome, binding.operation.definition, request.peer, catalog);
  });
}
