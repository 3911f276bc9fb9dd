import { ProtocolError, ProtocolErrorCode, type Server } from '@modelcontextprotocol/server';
import { listedTool } from '../../tool/tool-listing.js';
import { toolNotFound } from '../../tool/tool-name.js';
import { toolAnswer } from '../inbound-call.js';
import { type Connection, Dispatched } from './connection.js';

export function serveTools(server: Server, connection: Connection): void {
  const { era, catalog } = connection;

  server.setRequestHandler('tools/list', async () => ({
    tools: (await catalog.tools(connection.caller())).map((tool) => listedTool(tool, era)),
  }));

  server.setRequestHandler('tools/call', async ({ params }, mcp) => {
    const { resume } = connection;
    // Once only: for a 2025 client, the SDK calls again with the answers to an `inputRequired`.
    connection.resume = undefined;
    if (resume) return resume(mcp);

    const request = new Dispatched(server, connection, mcp);
    const binding = await catalog.tool(params.name, request.caller);
    if (!binding) throw new ProtocolError(ProtocolErrorCode.InvalidParams, toolNotFound(params.name).message);
    const { outcome } = await request.start(binding, params.arguments);
    return toolAnswer(outcome, binding.operation.definition, era);
  });
}
