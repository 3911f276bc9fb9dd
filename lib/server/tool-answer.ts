import {
  type CallToolResult,
  type InputRequiredResult,
  isInputRequiredResult,
  ProtocolError,
} from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import { toolResultFor } from '../protocol/revisions.js';
import { sentResult } from '../protocol/tool-listing.js';
import { errorResult } from '../tool/content-blocks.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import type { EndpointCatalog } from './endpoint-catalog.js';
import type { Peer } from './peer.js';

export type ToolAnswer = CallToolResult | InputRequiredResult;

/** What a client gets for a tool call. A tool's failure is a result too, so that the model can read it. */
export function toolAnswer(
  outcome: Promise<ToolResult | InputRequiredResult>,
  definition: ToolDefinition,
  peer: Peer,
  catalog: EndpointCatalog,
): Promise<ToolAnswer> {
  const { era, revision } = peer;
  return outcome.then(
    (result) => {
      if (isInputRequiredResult(result)) return result;
      const ofFeature = 'resultType' in result && catalog.featureAnswer(result, definition, peer);
      return ofFeature || toolResultFor(revision, sentResult(result, definition, era));
    },
    (error: ToolError | ProtocolError) => {
      if (error instanceof ProtocolError) throw error;
      return toolResultFor(revision, errorResult(error));
    },
  );
}
