import type { InputRequiredResult } from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import type { ElicitHandler } from '../../call/call.types.js';
import { maskFailure } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { isObject, type JsonObject } from '../../support/json.js';
import { cut } from '../../support/text.js';
import { ignore, MAX_DELAY_MS, never, watchSignal } from '../../support/waiting.js';
import { answerRound, RELATED_TASK } from './elicitation.js';

const DEFAULT_POLL_MS = 1000;
const SHORTEST_POLL_MS = 50;

const MAX_MESSAGE_LENGTH = 2000;

/** Sends requests about a task to its server, with the caller's credentials. */
export interface TaskChannel {
  /** Rejects with a `ToolError`. */
  ask(method: string, params: JsonObject): Promise<unknown>;
  /** Sends `tasks/cancel`, though the call may have ended. */
  cancel(taskId: string): Promise<unknown>;
  readonly onElicit?: ElicitHandler;
}

/** The answer to a call. If that is a task, a promise of the task's result. */
export function finalAnswer(answer: unknown, call: Call, channel: () => TaskChannel): unknown {
  if (!isObject(answer)) return answer;
  const is2025 = answer.resultType !== 'task';
  const hasContent = Array.isArray(answer.content) ? answer.content.length > 0 : 'content' in answer;
  const task = readTask(is2025 ? !hasContent && answer.task : answer);
  return task ? new AwaitedTask(task, is2025, call, channel()).answer() : answer;
}

/** Polls a remote task for a call, across lost connections, and cancels it if the call gives up. */
class AwaitedTask {
  private readonly taskId: string;
  /** By key, each answer that the server has not taken yet, and `undefined` for those that it has. */
  private readonly answers = new Map<string, object | undefined>();
  private reports = 0;
  /** Whether the last request about the task got an answer. */
  private hasAnswered = true;
  private lastMessage?: string;
  private readonly polling = new AbortController();

  constructor(
    private task: RemoteTask,
    private readonly is2025: boolean,
    private readonly call: Call,
    private readonly channel: TaskChannel,
  ) {
    this.taskId = task.taskId;
  }

  async answer(): Promise<unknown> {
    const aborted = new Promise<never>((_resolve, reject) => this.call.onAbort(reject));
    const outcomes = [aborted, this.poll(), ...(this.is2025 ? [this.fetchResult()] : [])];
    try {
      return await Promise.race(outcomes).finally(() => this.polling.abort());
    } catch (error) {
      if (!isOver(this.task)) await this.channel.cancel(this.taskId).catch(ignore);
      throw error;
    }
  }

  private async poll(): Promise<unknown> {
    const { call } = this;
    this.report();
    // Even a task that has ended needs a `tasks/get`, since the answer to the call does not hold its result.
    if (!isOver(this.task)) await this.pause();
    for (; ; await this.pause()) {
      const answer = await this.ask('tasks/get', {}, 'TOOL_FAILED');
      this.hasAnswered = Boolean(answer);
      if (!answer) continue;
      const task = readTask(answer);
      if (!task)
        throw maskFailure(new Error('The server answered tasks/get with no task.'), call, 'INVALID_OUTPUT');
      this.task = task;
      this.report();
      if (task.status === 'cancelled') throw this.failure('was cancelled on its server.');
      if (this.is2025 && isOver(task)) return never();
      if (task.status === 'completed') return task.result;
      if (task.status === 'failed')
        throw this.failure(
          `failed: ${task.errorMessage ?? task.statusMessage ?? 'its server gives no reason.'}`,
        );
      for (const [key, request] of Object.entries(task.inputRequests ?? {})) await this.reply(key, request);
    }
  }

  /** In the 2025 revisions, `tasks/result` stays open until the task ends, and delivers its elicitations too. */
  private async fetchResult(): Promise<unknown> {
    for (; ; await this.pause()) {
      const result = await this.ask('tasks/result', {});
      if (isObject(result) && isObject(result._meta)) delete result._meta[RELATED_TASK];
      if (result) return result;
    }
  }

  /** The user is asked once, and the answer is delivered once, however often the server shows the question. */
  private async reply(key: string, request: unknown): Promise<void> {
    const { answers } = this;
    const round = { inputRequests: { [key]: request } } as InputRequiredResult;
    if (!answers.has(key)) answers.set(key, await answerRound(this.call, round, this.channel.onElicit));
    const answer = answers.get(key);
    if (answer && (await this.ask('tasks/update', answer, 'TOOL_FAILED'))) answers.set(key, undefined);
  }

  /** `undefined` after a temporary fault. The call's timeout ends a wait for a server that stays away. */
  private async ask(method: string, params: object, alsoTemporary?: ToolError['code']): Promise<unknown> {
    try {
      return await this.channel.ask(method, { taskId: this.taskId, ...params });
    } catch (error) {
      const { code, message } = error as ToolError;
      if (code === 'UNAVAILABLE' || code === 'CONNECTION_LOST' || code === alsoTemporary) return undefined;
      // Passed on unchanged, these codes would tell the caller that the tool did not run.
      if (code !== 'INVALID_ARGUMENTS' && code !== 'TOOL_NOT_FOUND' && code !== 'FORBIDDEN') throw error;
      throw new ToolError(`${message} It had been started as a task, and may have run.`, {
        code: 'CONNECTION_LOST',
        cause: error,
      });
    }
  }

  /** Restarts the call's timeout: by progress for a new status message, else only if the timeout is the default. */
  private report(): void {
    const { call, task } = this;
    const message = task.statusMessage;
    if (message && message !== this.lastMessage && !isOver(task))
      call.progress({ progress: ++this.reports, message: cut(message, MAX_MESSAGE_LENGTH) });
    else if (this.hasDefaultTimeout) call.clock.restart();
    this.lastMessage = message;
  }

  private get hasDefaultTimeout(): boolean {
    return (this.call.options.timeoutMs ?? this.call.operation.timeoutMs) === undefined;
  }

  private failure(text: string): ToolError {
    return new ToolError(`${this.call.operation.displayName} ${cut(text, MAX_MESSAGE_LENGTH)}`);
  }

  /** Waits for the next poll. Once `polling` is aborted it never resolves, which is what ends the loops. */
  private async pause(): Promise<void> {
    const { call, task, polling } = this;
    const ms = Math.min(task.pollMs ?? Math.min(DEFAULT_POLL_MS, call.timeoutMs / 3), MAX_DELAY_MS);
    // On the global timers, like the call's timeout, so that an app's test can fake both.
    const wait = (): Promise<unknown> =>
      new Promise((resolve) => {
        const timer = setTimeout(() => resolve(unwatch()), Math.max(ms, SHORTEST_POLL_MS));
        const unwatch = watchSignal(polling.signal, () => clearTimeout(timer));
      });
    // A server that has answered, and asked for a long pause, is not a silent one.
    await (this.hasDefaultTimeout && this.hasAnswered && ms > call.timeoutMs / 3
      ? call.whilePaused(wait)
      : wait());
  }
}

function isOver({ status }: RemoteTask): boolean {
  return ['completed', 'failed', 'cancelled'].includes(status);
}

/** A task of a remote server, in the form of either era. */
interface RemoteTask {
  readonly taskId: string;
  readonly status: string;
  readonly statusMessage?: string;
  readonly pollMs?: number;
  /** These three exist only in 2026-07-28. Before that, `tasks/result` gives the elicitations and the result. */
  readonly inputRequests?: JsonObject;
  readonly result?: unknown;
  readonly errorMessage?: string;
}

function readTask(given: unknown): RemoteTask | undefined {
  if (!isObject(given) || typeof given.taskId !== 'string' || typeof given.status !== 'string')
    return undefined;
  const {
    taskId,
    status,
    statusMessage,
    pollIntervalMs = given.pollInterval,
    inputRequests,
    result,
    error,
  } = given;
  return {
    taskId,
    status,
    statusMessage: typeof statusMessage === 'string' ? statusMessage : undefined,
    pollMs: typeof pollIntervalMs === 'number' ? pollIntervalMs : undefined,
    inputRequests: isObject(inputRequests) ? inputRequests : undefined,
    result,
    errorMessage: isObject(error) && typeof error.message === 'string' ? error.message : undefined,
  };
}
