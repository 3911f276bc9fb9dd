import {
  type CallToolResult,
  type InputRequiredResult,
  isInputRequiredResult,
  ProtocolError,
} from '@modelcontextprotocol/server';
import type { ToolResult } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import { toolResultFor } from '../protocol/revisions.js';
import { isTaskHandle } from '../tasks/task-handle.js';
import { errorResult } from '../tool/content-blocks.js';
import { sentResult } from '../tool/tool-listing.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import type { Peer } from './peer.js';
import { stillRunning } from './tasks/task-fallback.js';

export type ToolAnswer = CallToolResult | InputRequiredResult;

/** What a client gets for a tool call. A tool's failure is a result too, so that the model can read it. */
export function toolAnswer(
  outcome: Promise<ToolResult | InputRequiredResult>,
  definition: ToolDefinition,
  peer: Peer,
): Promise<ToolAnswer> {
  const { era, revision } = peer;
  return outcome.then(
    (result) => {
      if (isInputRequiredResult(result)) return result;
      if (!isTaskHandle(result)) return toolResultFor(revision, sentResult(result, definition, era));
      // The SDK's types know no result of an extension.
      if (definition.task && peer.takesTasks) return result as unknown as CallToolResult;
      return toolResultFor(revision, stillRunning(result));
    },
    (error: ToolError | ProtocolError) => {
      if (error instanceof ProtocolError) throw error;
      return toolResultFor(revision, errorResult(error));
    },
  );
}
