import type { CallToolResult } from '@modelcontextprotocol/server';
import { TASKS_EXTENSION_ID, TasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import type { Invoker, Step } from '../../call/operation.js';
import { toolResultFor } from '../../protocol/revisions.js';
import { orElse } from '../../schema/json/refs.js';
import type { EndpointFeature, Offer } from '../../server/feature.js';
import type { StateSecret } from '../../support/seal.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import type { FeatureApp, FeatureDefinition } from '../feature-definition.js';
import type { AppTasks } from './app-tasks.js';
import { checkTaskToolNames, STILL_RUNNING, stillRunning, TaskTools } from './task-tools.js';
import type { TaskHandle } from './task.js';
import { type McpTasksOptions, tasksOptions } from './tasks.options.js';

interface Settings {
  readonly tasks?: McpTasksOptions;
  readonly server?: { readonly stateSecret?: StateSecret; readonly bus?: unknown };
}

/** These skip the global interceptors, which may need a connection that the waiting job holds, and so deadlock. */
const FOR_A_RUNNING_JOB: unknown[] = ['tasks/update', 'tasks/cancel'];

/** Runs the tools that have `task` in a worker. Every app has it, since such a tool may be registered at any time. */
export const feature: FeatureDefinition<Settings> = {
  settings: { tasks: tasksOptions },
  async create(app, settings) {
    const tasks = new LazyTasks(app, settings);
    // Settings that cannot work have to stop the boot here.
    if (settings.tasks) await tasks.load();
    return {
      step: ({ definition }, checkInput) => definition.task && tasks.step(checkInput),
      serve: ({ offer }) => serveTasks(app, tasks, offer),
      listedAs: (entry, { task }) =>
        task === true && entry.outputSchema
          ? { ...entry, outputSchema: orElse(entry.outputSchema, STILL_RUNNING) }
          : entry,
      start() {
        checkTaskToolNames(app.registry.getToolCallbacks());
        if (tasks.isUsed && settings.server?.bus && !settings.tasks?.queue)
          app.policy.runtime.log.warn(
            'This app has a bus, but keeps its tasks in memory, where other replicas cannot find them. Set tasks.queue to a BullMqQueue.',
          );
        return tasks.start();
      },
      async revoke(callerId) {
        if (tasks.isUsed) await (await tasks.load()).revoke(callerId);
      },
      probes: () => (settings.tasks?.queue ? { queue: async () => (await tasks.load()).probe() } : undefined),
      stop: () => tasks.stop(),
      close: () => tasks.close(),
    };
  },
};

/** A client follows a task with the tasks extension or, if it lacks that, with `task_status` and `task_cancel`. */
function serveTasks({ policy }: FeatureApp, tasks: LazyTasks, { maxResultChars }: Offer): EndpointFeature {
  const tools = new TaskTools(policy, async () => (await tasks.load()).access, maxResultChars);
  return {
    extension({ caller }) {
      if (!tasks.isUsed) return undefined;
      // The SDK's own idea of the caller is not used, since it takes all users of an OAuth client for one.
      return new TasksExtension({
        create: () => Promise.reject(new Error('Tasks are created in the call chain.')),
        get: async (id) => (await tasks.load()).requests.get(id, caller(), maxResultChars),
        update: async (id, responses) => (await tasks.load()).requests.update(id, responses, caller()),
        cancel: async (id) => (await tasks.load()).requests.cancel(id, caller()),
      });
    },
    skipsInterceptors: ({ method }, { request }) =>
      FOR_A_RUNNING_JOB.includes(method) ? !Array.isArray(request.body) : undefined,
    listTools: (listed, usable) => tools.addTo(listed, usable),
    // They answer even where they are not listed, since a task may outlive its tool.
    ownTool: (name) => (tasks.isUsed ? tools.bindingOf(name) : undefined),
    answer(outcome, { task }, peer) {
      if (!isTaskHandle(outcome)) return undefined;
      // The SDK's types know no result of an extension.
      if (task && peer.supports(TASKS_EXTENSION_ID)) return outcome as unknown as CallToolResult;
      return toolResultFor(peer.revision, stillRunning(outcome));
    },
  };
}

function isTaskHandle(outcome: object): outcome is TaskHandle {
  return 'resultType' in outcome && outcome.resultType === 'task';
}

/** Shared by all apps, since a test runner that is asked for one file twice at once makes two copies of it. */
let importing: Promise<{ AppTasks: typeof AppTasks }> | undefined;

/** Loads an app's store, queue and worker when they are first needed, so that an app without tasks never does. */
class LazyTasks {
  private phase: 'new' | 'started' | 'stopped' = 'new';
  private loading?: Promise<AppTasks>;
  private loaded?: AppTasks;
  private known?: { tools: readonly ToolCallback[]; hasTaskTool: boolean };

  constructor(
    private readonly app: FeatureApp,
    private readonly settings: Settings,
  ) {}

  /** Whether the app has a task tool, or may still have tasks of a tool that has been removed. */
  get isUsed(): boolean {
    const tools = this.app.registry.getToolCallbacks();
    if (this.known?.tools !== tools) this.known = { tools, hasTaskTool: tools.some(({ task }) => task) };
    return this.known.hasTaskTool || this.settings.tasks !== undefined || this.loaded?.store.isOpen === true;
  }

  load(): Promise<AppTasks> {
    return (this.loading ??= (importing ??= import('./app-tasks.js')).then(({ AppTasks }) => {
      const { app, settings } = this;
      const tasks = new AppTasks(settings.tasks, settings.server?.stateSecret, app.policy, app.registry);
      // For a tool that was registered after the boot, catch up with the hooks that have run.
      if (this.phase === 'started') tasks.worker.start();
      if (this.phase === 'stopped') void tasks.stop();
      return (this.loaded = tasks);
    }));
  }

  step(checkInput: Invoker): Step {
    return (call, args, next) =>
      this.loaded?.take(call, args, next, checkInput) ??
      this.load().then((tasks) => tasks.take(call, args, next, checkInput));
  }

  async start(): Promise<void> {
    if (this.isUsed || this.loading) await (await this.load()).start();
    this.phase = 'started';
  }

  async stop(): Promise<void> {
    this.phase = 'stopped';
    await this.loaded?.stop();
  }

  async close(): Promise<void> {
    this.phase = 'stopped';
    await this.loaded?.close();
  }
}
