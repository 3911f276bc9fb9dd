import type { CallToolResult } from '@modelcontextprotocol/server';
import { TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import { toolResultFor } from '../../protocol/revisions.js';
import type { EndpointFeature } from '../../server/feature.js';
import type { FeatureDefinition } from '../feature-definition.js';
import { AppTasks, QueueIntake } from './app-tasks.js';
import { checkTaskToolNames, orStillRunning, stillRunning, TaskTools } from './task-tools.js';
import { isTaskHandle } from './task.js';
import { tasksExtension } from './tasks-extension.js';
import { type McpTasksOptions, tasksOptions } from './tasks.options.js';

/** The job that waits for one of these may hold what an interceptor would wait for, such as a pool's last connection. */
const FOR_A_RUNNING_JOB: unknown[] = ['tasks/update', 'tasks/cancel'];

/** Runs the tools that have `task` in a worker. It is there in every app, since such a tool may be registered at any time. */
export const feature: FeatureDefinition<{ tasks?: McpTasksOptions; server?: { stateSecret?: string } }> = {
  settings: { tasks: tasksOptions },
  create({ policy, registry }, settings) {
    const tasks = new AppTasks(settings.tasks, settings.server?.stateSecret, policy, registry);
    const intake = new QueueIntake(tasks);
    return {
      step: ({ definition }, checkInput) => definition.task && intake.step(checkInput),
      serve: () => serveTasks(tasks),
      listedAs: (entry, { task }) =>
        task === true && entry.outputSchema
          ? { ...entry, outputSchema: orStillRunning(entry.outputSchema) }
          : entry,
      start() {
        checkTaskToolNames(registry.getToolCallbacks());
        return tasks.start();
      },
      stop: () => tasks.stop(),
      close: () => tasks.close(),
    };
  },
};

/** A client follows a task with the tasks extension, or without that with two tools. */
function serveTasks(tasks: AppTasks): EndpointFeature {
  const tools = new TaskTools(tasks);
  return {
    extension: ({ caller }) => (tasks.isUsed ? tasksExtension(tasks, caller) : undefined),
    skipsInterceptors: ({ method }, { request }) =>
      FOR_A_RUNNING_JOB.includes(method) ? !Array.isArray(request.body) : undefined,
    listTools: (listed, usable) => tools.beside(listed, usable),
    ownTool: (name) => tools.bindingOf(name),
    answer(outcome, { task }, peer) {
      if (!isTaskHandle(outcome)) return undefined;
      // The SDK's types know no result of an extension.
      if (task && peer.supports(TASKS_EXTENSION_ID)) return outcome as unknown as CallToolResult;
      return toolResultFor(peer.revision, stillRunning(outcome));
    },
  };
}
