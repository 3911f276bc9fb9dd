import type { Client, ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/client';
import { type DetailedTask, TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import type { JsonObject } from '../../lib/support/json.js';
import { MAX_DELAY_MS } from '../../lib/support/waiting.js';
import { withClient } from '../data/endpoint.js';
import type { HeaderList } from '../data/headers.js';
import { Store } from '../data/store.js';
import type { TriedRequest } from './request.js';

const TASK_POLL_MS = 500;

export interface OpenQuestion {
  readonly id: number;
  readonly params: ElicitRequestFormParams;
  answer(result: ElicitResult): void;
}

export interface RunState {
  readonly progress?: { progress: number; total?: number; message?: string };
  readonly task?: { taskId: string; status: string; statusMessage?: string };
  readonly question?: OpenQuestion;
  readonly end?: { ms: number; result?: JsonObject; fault?: string; isCancelled?: boolean };
}

/** One call through an endpoint. It goes on while the user looks at another view. */
export class Run extends Store<RunState> {
  private readonly controller = new AbortController();
  private readonly tasks = new TasksClientExtension();
  private questions = 0;

  constructor(url: string, headers: HeaderList, request: TriedRequest) {
    super({});
    const startedAt = performance.now();
    const options = { capabilities: { elicitation: { form: {} } }, extensions: [this.tasks] };
    void withClient(url, headers, options, (client) => this.send(client, request))
      .then(
        (result) => (result ? { result } : { isCancelled: true }),
        ({ message }: Error) => (this.controller.signal.aborted ? { isCancelled: true } : { fault: message }),
      )
      .then((end) => this.set({ task: this.value.task, end: { ...end, ms: performance.now() - startedAt } }));
  }

  /** A task outlives its request, so the app has to be told. If that fails, the task is still followed. */
  cancel(): void {
    const { task } = this.value;
    if (!task) return this.controller.abort();
    this.tasks.cancel(task.taskId).catch(({ message }: Error) => {
      this.update({ task: { ...task, statusMessage: `It could not be cancelled: ${message}` } });
    });
  }

  /** Resolves to nothing for a task that was cancelled. */
  private async send(client: Client, request: TriedRequest): Promise<JsonObject | undefined> {
    client.setRequestHandler('elicitation/create', ({ params }) =>
      this.ask(params as ElicitRequestFormParams),
    );
    const options = {
      signal: this.controller.signal,
      // The app's own limits end a call.
      timeout: MAX_DELAY_MS,
      onprogress: (progress: RunState['progress']) => this.update({ progress }),
    };
    if (request.method === 'resources/read') return client.readResource(request.params, options);
    if (request.method === 'prompts/get') return client.getPrompt(request.params, options);
    const outcome = await this.tasks.callTool(request.params, options);
    if (outcome.kind === 'result') return outcome.result;

    this.update({ task: outcome.task });
    const ended = await this.tasks.waitFor(outcome.task.taskId, {
      pollIntervalMs: TASK_POLL_MS,
      onUpdate: (task) => this.follow(task),
    });
    if (ended.status === 'failed') throw new Error(ended.error.message);
    return ended.status === 'completed' ? ended.result : undefined;
  }

  private async follow(task: DetailedTask): Promise<void> {
    this.update({ task });
    if (task.status !== 'input_required') return;
    for (const [key, { params }] of Object.entries(task.inputRequests))
      await this.tasks.update(task.taskId, { [key]: await this.ask(params as ElicitRequestFormParams) });
  }

  private ask(params: ElicitRequestFormParams): Promise<ElicitResult> {
    return new Promise((resolve) => {
      const answer = (result: ElicitResult): void => {
        this.update({ question: undefined });
        resolve(result);
      };
      this.update({ question: { id: ++this.questions, params, answer } });
    });
  }

  private update(changes: RunState): void {
    this.set({ ...this.value, ...changes });
  }
}
