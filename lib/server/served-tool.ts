import type { Tool } from '@modelcontextprotocol/server';
import { type Revision, toolFor } from '../protocol/revisions.js';
import { headerMarkProblem, markedIn, withoutHeaderMarks } from '../tool/header-marks.js';
import { type Era, listedTool } from '../tool/tool-listing.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import { orStillRunning } from './tasks/task-fallback.js';

type Marks = 'none' | 'valid' | 'invalid';

const known = new WeakMap<ToolDefinition['inputSchema'], Marks>();

/** A tool as one client's list shows it. A remote's invalid header marks go, or clients would drop the tool. */
export function servedTool(tool: ToolDefinition, era: Era, revision: Revision): Tool {
  const listed = toolFor(revision, listedTool(tool, era));
  if (tool.task === true && listed.outputSchema) listed.outputSchema = orStillRunning(listed.outputSchema);
  return marksOf(tool) === 'invalid'
    ? { ...listed, inputSchema: withoutHeaderMarks(listed.inputSchema) }
    : listed;
}

/** Whether a tool has arguments that clients repeat in headers, which then have to be compared. */
export function mirrorsHeaders(tool: ToolDefinition): boolean {
  return marksOf(tool) === 'valid';
}

function marksOf({ inputSchema }: ToolDefinition): Marks {
  let marks = known.get(inputSchema);
  if (!marks) {
    marks =
      markedIn(inputSchema).length === 0 ? 'none' : headerMarkProblem(inputSchema) ? 'invalid' : 'valid';
    known.set(inputSchema, marks);
  }
  return marks;
}
