import type { CallToolResult } from '@modelcontextprotocol/server';
import { z } from 'zod';
import type { Call } from '../../call/call.js';
import type { ToolResult } from '../../call/call.types.js';
import { readInput } from '../../call/operation.js';
import { barePolicy, type Policy } from '../../call/policy.js';

import { inputSchemaOf } from '../../schema/schema.js';
import type { JsonSchema } from '../../schema/schema.types.js';
import { cached } from '../../support/collections.js';
import { withoutUndefined } from '../../support/json.js';
import { textBlock } from '../../tool/content-blocks.js';
import { bindingOf, type ToolBinding } from '../../tool/tool-binding.js';
import { createTool } from '../../tool/tool-callback.js';
import { localTool, type ToolOptions } from '../../tool/tool.options.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import type { TaskAccess } from './task-access.js';
import type { Task, TaskHandle } from './task.js';

const TASK_STATUS = 'task_status';
const TASK_CANCEL = 'task_cancel';

/**
 * `task_status` and `task_cancel`, for clients that lack the tasks extension. They do the job of `tasks/get` and
 * `tasks/cancel`, so they run no middleware and emit no event: the task's own call has both.
 */
export class TaskTools {
  private made?: readonly ToolCallback[];
  private readonly lists = new WeakMap<readonly ToolCallback[], readonly ToolCallback[]>();

  constructor(
    private readonly policy: Policy,
    private readonly access: () => Promise<TaskAccess>,
    private readonly maxResultChars?: number,
  ) {}

  /** Adds the two to `listed` if one of the caller's `tools` needs them. The same `listed` gives the same array. */
  addTo(listed: readonly ToolCallback[], tools: readonly ToolCallback[]): readonly ToolCallback[] {
    return cached(this.lists, listed, () => {
      const isFree = ({ name }: ToolCallback): boolean => !tools.some((other) => other.name === name);
      return tools.some(({ task }) => task === true) ? [...listed, ...this.all.filter(isFree)] : listed;
    });
  }

  bindingOf(name: string): ToolBinding | undefined {
    const tool = this.all.find((own) => own.name === name);
    return tool && bindingOf(tool);
  }

  private get all(): readonly ToolCallback[] {
    return (this.made ??= makeTools(barePolicy(this.policy), this.access, this.maxResultChars));
  }
}

/** Throws if clients need the two tools, and one of the app's has taken such a name. */
export function checkTaskToolNames(tools: readonly ToolCallback[]): void {
  const taken = tools.find(({ name, expose }) => expose && [TASK_STATUS, TASK_CANCEL].includes(name));
  const needing = taken && tools.find(({ task, expose }) => expose && task === true);
  if (needing)
    throw new Error(
      `The tool "${taken.name}" has a name that clients need to follow the tasks of "${needing.name}". Rename it.`,
    );
}

function makeTools(
  policy: Policy,
  loadAccess: () => Promise<TaskAccess>,
  maxResultChars?: number,
): readonly ToolCallback[] {
  const input = inputSchemaOf(z.object({ taskId: z.string().describe('The taskId that the tool gave.') }));

  const taskFor = async (call: Call, args: unknown, access: TaskAccess): Promise<Task> => {
    const { taskId } = (await readInput(call, args)) as { taskId: string };
    return access.get(taskId, call.options);
  };
  // The request that brings an answer has to pass the guards of the task's own tool.
  const askOwnGuards = async (call: Call, args: unknown): Promise<void> => {
    const access = await loadAccess();
    return access.admit(await taskFor(call, args, access), call.options);
  };

  const tool = (
    options: ToolOptions & { name: string },
    work: (access: TaskAccess, task: Task, call: Call) => Promise<object>,
  ): ToolCallback => {
    const invoke = async (call: Call, args: unknown): Promise<object> => {
      const access = await loadAccess();
      const task = await taskFor(call, args, access);
      call.admit();
      return work(access, task, call);
    };
    const operation = localTool(
      options,
      { codeLocation: options.name, input, invoke, askOwnGuards, interceptors: 'inside', isSilent: true },
      (result) => result as ToolResult,
    );
    return createTool(operation, policy);
  };

  return [
    tool(
      {
        name: TASK_CANCEL,
        title: 'Cancel a task',
        description:
          'Stops a task that is still running. Use it only when its result is no longer wanted. What the task has done so far is not undone.',
        annotations: {
          readOnlyHint: false,
          destructiveHint: true,
          idempotentHint: true,
          openWorldHint: false,
        },
      },
      async (access, task) => {
        await access.cancel(task);
        const status = (await access.stateOf(task))?.outcome?.status ?? 'cancelled';
        const text =
          status === 'cancelled'
            ? 'The task is cancelled.'
            : `The task had ended already. Call ${TASK_STATUS} for its result.`;
        return { content: [textBlock(text)], structuredContent: { taskId: task.id, status } };
      },
    ),
    tool(
      {
        name: TASK_STATUS,
        title: 'Get the result of a task',
        description:
          'Gets the result of a tool that answered with a taskId because it was still running. It waits a while for the task to end. If it says that the task is still running, call it again with the same taskId, until it gives the result.',
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      (access, task, call) => call.whilePaused(() => access.follow(call, task, maxResultChars)),
    ),
  ];
}

/** The schema of what `stillRunning` gives. */
export const STILL_RUNNING: JsonSchema = {
  type: 'object',
  description: `The tool is still running. Get its result from ${TASK_STATUS}.`,
  properties: { taskId: { type: 'string' }, status: { type: 'string' }, statusMessage: { type: 'string' } },
  required: ['taskId', 'status'],
};

/** The answer to a client without the extension. Text and data both say what to do, as some hosts show only one. */
export function stillRunning({ taskId, status, statusMessage }: TaskHandle): CallToolResult {
  const next = `The task is still running, and this is not its result. Call ${TASK_STATUS} with this taskId, again and again, until it gives the result. Do not call the original tool again, which would start a second task. ${TASK_CANCEL} stops it.`;
  const data = withoutUndefined({ taskId, status, statusMessage, next });
  return { content: [textBlock(JSON.stringify(data))], structuredContent: data };
}
