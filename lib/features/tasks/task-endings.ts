import { ToolError, type ToolErrorCode } from '../../call/tool.error.js';
import { toolDisplayName } from '../../tool/tool-callback.js';
import type { Ending, EndStatus, Task } from './task.js';

type Failure = Extract<Ending, { error: ToolError }>;

function ending(status: EndStatus, code: ToolErrorCode, text: string): (task: Task) => Failure {
  return ({ tool }) => ({ status, error: new ToolError(`${toolDisplayName(tool)} ${text}`, { code }) });
}

/** The ends that a task can come to without its tool's doing. */
export const ENDINGS = {
  cancelled: ending('cancelled', 'ABORTED', 'was cancelled.'),
  expired: ending('failed', 'TIMEOUT', 'did not finish before its task expired.'),
  interrupted: ending(
    'failed',
    'CONNECTION_LOST',
    'was interrupted, because its worker stopped. It may have run, in whole or in part, and was not run again.',
  ),
  lost: ending('failed', 'CONNECTION_LOST', 'is no longer in the task queue. It may have run.'),
  notStarted: ending('failed', 'UNAVAILABLE', 'did not run, because the server shut down.'),
  unknownTool: ending('failed', 'TOOL_NOT_FOUND', 'was not started, because no worker has it.'),
  noRoom: ending('completed', 'RESULT_TOO_LARGE', 'has run, but the server has no room to keep its result.'),
};
