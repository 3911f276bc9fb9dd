import type { Policy } from '../../call/policy.js';
import { withoutUndefined } from '../../support/json.js';
import { settlesWithin } from '../../support/waiting.js';
import type { ToolBinding } from '../../tool/tool-binding.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { MemoryQueue } from './memory.queue.js';
import { Seal } from './seal.js';
import type { TaskQueue } from './task-queue.js';
import { TaskStore } from './task-store.js';
import { TaskWorker } from './task-worker.js';
import { DEFAULT_TASKS_OPTIONS, type McpTasksOptions } from './tasks.options.js';

/** For storing the outcomes of the last jobs, once their calls have ended. */
const CLOSE_GRACE_MS = 2000;

/** The registry, as tasks use it. */
interface RegisteredTools {
  get(name: string): ToolCallback | undefined;
  getToolCallbacks(): readonly ToolCallback[];
}

/** The tasks of one app: their settings, their store and their worker. */
export class AppTasks {
  readonly settings: typeof DEFAULT_TASKS_OPTIONS & { readonly keep: readonly string[] };
  readonly store: TaskStore;
  readonly worker: TaskWorker;
  private opening?: Promise<void>;
  private stopping?: Promise<void>;
  private known?: { tools: readonly ToolCallback[]; hasTaskTool: boolean };

  constructor(
    private readonly options: McpTasksOptions | undefined,
    secret: string | undefined,
    readonly policy: Policy,
    private readonly tools: RegisteredTools,
  ) {
    const { queue: chosen, keep = [], ...given } = options ?? {};
    // The option's type hides the methods, which are no public API.
    const queue = (chosen as TaskQueue | undefined) ?? new MemoryQueue();
    this.settings = {
      ...DEFAULT_TASKS_OPTIONS,
      ...withoutUndefined(given),
      keep: keep.map((name) => name.toLowerCase()),
    };
    if (queue.isDurable && !secret)
      throw new Error(
        'tasks.queue needs server.stateSecret, with which it seals arguments, callers and results. Give all replicas one secret, such as the output of: openssl rand -hex 32',
      );
    if (!queue.isDurable && !this.settings.worker)
      throw new Error(
        'tasks.worker is false, but the tasks are in memory, where no other process can run them. Set tasks.queue, or remove tasks.worker.',
      );
    this.store = new TaskStore(queue, new Seal(secret), policy.runtime);
    this.worker = new TaskWorker(this.store, policy.runtime, this.settings.concurrency, (name) =>
      this.bindingOf(name),
    );
  }

  /** Whether the app has a task tool, or may have tasks from a version of it that had one. */
  get isUsed(): boolean {
    const tools = this.tools.getToolCallbacks();
    if (this.known?.tools !== tools) this.known = { tools, hasTaskTool: tools.some(({ task }) => task) };
    return this.known.hasTaskTool || this.options !== undefined || this.opening !== undefined;
  }

  get isStopping(): boolean {
    return this.stopping !== undefined;
  }

  /** This replica shuts down, and others can answer for its tasks. So a client that waits gets the id at once. */
  get isLeavingTasksToOthers(): boolean {
    return this.isStopping && this.store.queue.isDurable;
  }

  bindingOf(name: string): ToolBinding | undefined {
    const tool = this.tools.get(name);
    return tool && bindTool(tool, 'served', this.policy);
  }

  /** Connects the queue. A provider may call a task tool before this module's hooks have run, so any use may be first. */
  open(): Promise<void> {
    const { limits, log } = this.policy.runtime;
    return (this.opening ??= Promise.resolve(
      this.store.queue.open({ ...limits, ttlMs: this.settings.ttlMs, log }),
    ));
  }

  async start(): Promise<void> {
    for (const { name, task } of this.tools.getToolCallbacks()) {
      const operation = task && this.bindingOf(name)?.operation;
      if (operation?.askOwnGuards && !this.options?.keep)
        throw new Error(
          `${operation.codeLocation}: a route that runs as a task meets its guards again in the worker, which has none of the caller's credentials. Name the headers that it needs, as in tasks: { keep: ['authorization'] }.`,
        );
    }
    if (this.store.queue.isDurable) await this.open();
    if (this.settings.worker) this.worker.start();
  }

  /** From here on, no job is started. Those that run are calls like any other, which the shutdown waits for. */
  stop(): void {
    this.worker.state = 'stopping';
    this.stopping ??= this.store.queue.stopWork();
    this.store.watchers.wakeAll();
  }

  async close(): Promise<void> {
    this.stop();
    await settlesWithin(CLOSE_GRACE_MS, this.stopping as Promise<void>);
    this.worker.state = 'closed';
    await this.store.queue.close();
  }
}
