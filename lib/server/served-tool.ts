import type { Tool } from '@modelcontextprotocol/server';
import { type Revision, toolFor } from '../protocol/revisions.js';
import { type Era, listedTool } from '../protocol/tool-listing.js';
import { headerMarkProblem, markedIn, withoutHeaderMarks } from '../tool/header-marks.js';
import type { ToolDefinition } from '../tool/tool.types.js';
import type { Feature } from './feature.js';

type Marks = 'none' | 'valid' | 'invalid';

const known = new WeakMap<ToolDefinition['inputSchema'], Marks>();

/** A tool as one client's list shows it. A remote's invalid header marks go, or clients would drop the tool. */
export function servedTool(
  tool: ToolDefinition,
  era: Era,
  revision: Revision,
  features: readonly Feature[],
): Tool {
  let listed = toolFor(revision, listedTool(tool, era));
  for (const feature of features) listed = feature.listedAs?.(listed, tool) ?? listed;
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
