import type { CallToolResult } from '@modelcontextprotocol/server';
import { nestedAt } from '../../schema/json/refs.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { withoutUndefined } from '../../support/json.js';
import { textBlock } from '../../tool/content-blocks.js';
import type { TaskHandle } from './task-handle.js';
import { TASK_CANCEL, TASK_STATUS } from './task-tools.js';

const STILL_RUNNING: JsonSchema = {
  type: 'object',
  description: `The tool is still running. Get its result from ${TASK_STATUS}.`,
  properties: { taskId: { type: 'string' }, status: { type: 'string' }, statusMessage: { type: 'string' } },
  required: ['taskId', 'status'],
};

/**
 * What a client without the tasks extension gets while a task runs. Some hosts show a model only the text, and some
 * only the data, so each says what to do next.
 */
export function stillRunning({ taskId, status, statusMessage }: TaskHandle): CallToolResult {
  const next = `The task is still running, and this is not its result. Call ${TASK_STATUS} with this taskId, again and again, until it gives the result. Do not call the original tool again, which would start a second task. ${TASK_CANCEL} stops it.`;
  const data = withoutUndefined({ taskId, status, statusMessage, next });
  return { content: [textBlock(JSON.stringify(data))], structuredContent: data };
}

/** A tool's listed output schema, which clients check `stillRunning` against as well. */
export function orStillRunning(output: JsonSchema): JsonSchema {
  const { $schema, type } = output;
  return withoutUndefined({
    $schema,
    type: type === 'object' ? type : undefined,
    anyOf: [nestedAt('/anyOf/0', output), STILL_RUNNING],
  });
}
