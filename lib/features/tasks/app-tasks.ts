import { randomUUID } from 'node:crypto';
import { TASKS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/tasks';
import { NOBODY_TO_ASK } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ToolResult } from '../../call/call.types.js';
import type { Invoker, Step } from '../../call/operation.js';
import type { Policy } from '../../call/policy.js';
import {
  MissingCapability,
  ShutDown,
  StartsAgain,
  ToolError,
  type ToolErrorCode,
} from '../../call/tool.error.js';
import { nestsDeeperThan, toJson, withoutUndefined } from '../../support/json.js';
import { ignore, settlesWithin } from '../../support/waiting.js';
import type { ToolBinding } from '../../tool/tool-binding.js';
import { bindTool } from '../../tool/tool-callback.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { keepCaller, keepIdentity } from './kept-caller.js';
import { followTask, TaskAccess, taskNotFound } from './task-access.js';
import { faultOf, MemoryQueue, type QueueFault, type TaskQueue } from './task-queue.js';
import { Seal, TaskStore } from './task-store.js';
import { TaskWorker } from './task-worker.js';
import { ENDINGS, handleOf, type Task, type TaskHandle, timeLeftOf } from './task.js';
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

const REFUSALS: Record<QueueFault['fault'], [ToolErrorCode, string]> = {
  full: ['UNAVAILABLE', 'was not started, because the task queue is full. It is safe to try again later.'],
  away: ['UNAVAILABLE', 'was not started, because the task queue is away. It is safe to try again later.'],
  unconfirmed: ['CONNECTION_LOST', 'was sent to the task queue, which did not confirm it. It may still run.'],
};

/** Turns the calls of an app's task tools into tasks. */
export class QueueIntake {
  constructor(private readonly tasks: AppTasks) {}

  /** The step at which the call of a task tool ends its first half. It passes `checkInput`, and goes to the queue. */
  step(checkInput: Invoker): Step {
    return async (call, args, next) => {
      if (!this.takes(call)) return next(call, args);
      const {
        operation,
        runtime,
        options: { mcpRequest },
      } = call;
      if (
        operation.definition.task === 'required' &&
        mcpRequest &&
        !mcpRequest.supports?.(TASKS_EXTENSION_ID)
      )
        throw new MissingCapability(
          `${operation.displayName} runs only as a task, and this client does not support the MCP tasks extension. Use one that does.`,
          { extensions: { [TASKS_EXTENSION_ID]: {} } },
        );
      // The worker gets the arguments as JSON, so that is the form to check. Those that nest too deeply are refused.
      const stored = mcpRequest || nestsDeeperThan(args, runtime.limits.maxDepth) ? args : toJson(args);
      await checkInput(call, stored);
      call.throwIfAborted();
      return this.submit(call, stored);
    };
  }

  /** Whether the call goes to the queue. If not, it runs where it is. */
  private takes({ operation, options }: Call): boolean {
    const { worker, settings } = this.tasks;
    if (options.mcpRequest) return true;
    // A job that waited for a place could be holding the last one, and a hook that waited would keep the worker from starting.
    if (worker.isInJob || (settings.worker && worker.state === 'new')) return false;
    return this.tasks.bindingOf(operation.definition.name)?.operation === operation;
  }

  /** Stores the task. Resolves to its result, or for an MCP client that cannot wait for that, to its handle. */
  private async submit(call: Call, args: unknown): Promise<ToolResult | TaskHandle> {
    const { mcpRequest, timeoutMs } = call.options;
    // The task has a time of its own. An MCP client's wait is bounded by `waitMs`, and a question by the total cap.
    if (mcpRequest) call.clock.pause();
    else if (timeoutMs === undefined) call.clock.stop();

    // Set now, since the call may be cut short while the task is on its way.
    call.eventFrom = 'elsewhere';
    const queuedBefore = mcpRequest?.checkpoint;
    const task = await (queuedBefore ? this.resume(call, queuedBefore) : this.queue(call, args)).catch(
      (error: unknown) => {
        call.eventFrom = 'this call';
        throw error;
      },
    );
    if (!mcpRequest?.supports?.(TASKS_EXTENSION_ID) || call.failure)
      return this.wait(call, task, !queuedBefore);
    return handleOf(task);
  }

  private async queue(call: Call, args: unknown): Promise<Task> {
    const { tasks } = this;
    const { store, settings } = tasks;
    const { options, operation, caller, identity, runtime } = call;
    const { mcpRequest } = options;
    // The task would belong to the token itself, and be lost when that is renewed.
    if (caller.auth?.token && !caller.auth.extra?.sub && !identity.isCertain) {
      const message = `${operation.displayName} runs as a task, which needs to know whose it is, and this access token has no subject. Use a token that has one, or set server.identify.`;
      throw new ToolError(message, { code: 'FORBIDDEN' });
    }
    const task: Task = {
      id: randomUUID(),
      tool: operation.definition.name,
      args,
      owner: identity.owner,
      caller: keepCaller(caller, keepIdentity(identity, runtime.identities), settings.keep),
      via: mcpRequest?.via ?? 'process',
      client: mcpRequest?.client,
      whyNoQuestions: mcpRequest ? mcpRequest.whyNoQuestions : options.onElicit ? undefined : NOBODY_TO_ASK,
      createdAt: Date.now(),
      ttlMs: settings.ttlMs,
    };
    if (tasks.isStopping && !store.queue.isDurable) throw ENDINGS.notStarted(task).error;
    try {
      await tasks.open();
      await store.add(task);
    } catch (cause) {
      const fault = faultOf(cause);
      if (!fault) throw cause;
      const [code, text] = REFUSALS[fault];
      throw new ToolError(`${operation.displayName} ${text}`, { code, cause });
    }
    if (mcpRequest) mcpRequest.checkpoint = task.id;
    return task;
  }

  /** The call has started again with the answer to its task's question. A second task would do the work twice. */
  private async resume(call: Call, id: string): Promise<Task> {
    const task = await new TaskAccess(this.tasks).find(id, call.options);
    if (!task) throw taskNotFound();
    return task;
  }

  private async wait(call: Call, task: Task, isNew: boolean): Promise<ToolResult | TaskHandle> {
    const { tasks } = this;
    const { store } = tasks;
    const isServed = call.options.mcpRequest !== undefined;
    let hasEnded = false;
    const giveUp = (error: unknown): void => {
      const comesBack = isServed && error instanceof StartsAgain;
      if (hasEnded || comesBack || error instanceof ShutDown || timeLeftOf(task) <= 0) return;
      hasEnded = true;
      // Nobody has the id, so nobody could fetch the result.
      const ending = call.failure
        ? { status: 'cancelled' as const, error: call.failure }
        : ENDINGS.cancelled(task);
      store
        .settlement(task, ending)()
        .then(() => store.queue.remove(task.id), ignore);
    };
    call.onAbort(giveUp);
    try {
      return await followTask(call, task, store, {
        waitMs: isServed ? tasks.settings.waitMs : Infinity,
        isOver: () => isServed && tasks.isLeavingTasksToOthers,
        isNew,
        onOutcome: () => {
          hasEnded = true;
          store.queue.remove(task.id);
        },
      });
    } catch (error) {
      giveUp(error);
      throw error;
    }
  }
}
