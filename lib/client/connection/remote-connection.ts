import { AsyncResource } from 'node:async_hooks';
import {
  type ElicitResult,
  isInputRequiredResult,
  type RequestId,
  type Tool,
  type Transport,
  type VersionNegotiationOptions,
} from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import type { ElicitHandler, ToolProgress } from '../../call/call.types.js';
import { explainFailure } from '../../call/failure.js';
import type { Question } from '../../call/question.js';
import { ToolError } from '../../call/tool.error.js';
import type { JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { ignore, MAX_DELAY_MS, settlesWithin, sleep } from '../../support/waiting.js';
import { ConnectionError, connectionErrorOf } from '../connection.error.js';
import { passProgress } from '../tools/remote-result.js';
import type { HeaderValues } from '../transports/entry-headers.js';
import { PendingCalls } from '../transports/pending-calls.js';
import { answerFor, answerRound } from './remote-questions.js';
import { asSent, TolerantClient } from './tolerant.client.js';

const MAX_ROUNDS = 50;
const POLL_MS = 100;
const LAST_ANSWERS_MS = 100;
const MAX_SPARES = 64;

export interface RemoteConnectionOptions {
  readonly info: { name: string; version: string };
  readonly openTelemetry: boolean;
  readonly log: Log;
  readonly onElicit?: ElicitHandler;
}

/** What a link tells its supervisor. */
export interface ConnectionListener {
  closed(fault: ConnectionError): void;
  /** Something went wrong that may or may not be the end. */
  troubled(): void;
  toolsChanged(): void;
}

/** One connection to a server. It never reconnects: a supervisor makes a new link. */
export class RemoteConnection {
  readonly pendingCalls = new PendingCalls();
  readonly client: TolerantClient;
  listener?: ConnectionListener;
  lastHeardAt = performance.now();
  /** The server has been silent since a caller gave up, and may be working on that call until then. */
  busyUntil?: number;
  /** Why the transport ended, if it has. */
  ending?: ConnectionError;
  /** The same, if the transport could tell more than that it closed. */
  crash?: ConnectionError;
  private transport?: Transport;
  /** Never aborted, and so used again: on Node 20, a new signal costs a third of a call over stdio. */
  private readonly spareControllers: AbortController[] = [];

  constructor(
    private readonly options: RemoteConnectionOptions,
    versionNegotiation: VersionNegotiationOptions,
  ) {
    const { info, openTelemetry, log } = options;
    this.client = new TolerantClient(info, {
      capabilities: { elicitation: { form: {} } },
      versionNegotiation,
      openTelemetry,
      logger: { warn: (message: unknown) => log.warn(quote(String(message))) },
    });
    this.client.setNotificationHandler('notifications/tools/list_changed', () =>
      this.listener?.toolsChanged(),
    );
    this.client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) =>
      this.answer(params as Question, mcpReq.id, mcpReq.signal),
    );
  }

  async connect(transport: Transport, timeout: number): Promise<void> {
    let lastFault: ConnectionError | undefined;
    this.transport = transport;
    transport.onmessage = () => {
      this.lastHeardAt = performance.now();
      this.busyUntil = undefined;
    };
    transport.onerror = (error) => {
      lastFault = connectionErrorOf(error);
      this.listener?.troubled();
    };
    transport.onclose = () => {
      if (!this.ending && lastFault?.kind === 'lost') this.crash = lastFault;
      this.ending ??= this.crash ?? new ConnectionError('lost', 'the connection closed');
      this.listener?.closed(this.ending);
    };
    await this.client.connect(transport, { timeout });
  }

  /** Resolves to the server's last answer, after any questions. */
  async call(tool: Tool, args: JsonObject, call: Call, headers?: HeaderValues): Promise<unknown> {
    const scope = new AsyncResource('McpCall');
    const slot = this.pendingCalls.add({ call, scope, headers, startedAt: performance.now() });
    const controller = this.spareControllers.pop() ?? new AbortController();
    let isPending = true;
    call.onAbort((error) => isPending && controller.abort(error));
    const options = {
      signal: controller.signal,
      timeout: MAX_DELAY_MS,
      relatedRequestId: slot,
      toolDefinition: tool,
      allowInputRequired: true,
      // Always asked for, since progress restarts the timeout.
      onprogress: (report: ToolProgress) => scope.runInAsyncScope(() => passProgress(report, call)),
    };
    let answers: object | undefined;
    try {
      for (let round = 0; round < MAX_ROUNDS; round++) {
        const result = await this.client.callTool({ name: tool.name, arguments: args, ...answers }, options);
        if (!isInputRequiredResult(result)) return asSent(result);
        answers = await answerRound(call, result, this.options.onElicit);
        if (!('inputResponses' in answers)) await sleep(POLL_MS);
      }
      throw new ToolError(`${call.operation.displayName} was still asking after ${MAX_ROUNDS} rounds.`);
    } catch (error) {
      const fault = connectionErrorOf(error);
      // The rounds before this one have run.
      if (answers && (fault?.kind === 'unsent' || fault?.kind === 'refused'))
        throw new ConnectionError('lost', fault.message);
      throw this.ending && fault?.kind === 'lost' ? this.ending : error;
    } finally {
      isPending = false;
      this.pendingCalls.delete(slot);
      if (call.failure?.code === 'ABORTED') this.busyUntil ??= performance.now() + call.timeLeftMs;
      if (call.failure) this.pendingCalls.noteAbandoned(call);
      else if (this.spareControllers.length < MAX_SPARES) this.spareControllers.push(controller);
    }
  }

  /** Over Streamable HTTP the calls in flight have connections of their own, and may yet be answered. */
  async drained(): Promise<void> {
    const empty = this.pendingCalls.whenEmpty();
    await (this.transport?.hasPerRequestStream ? empty : settlesWithin(LAST_ANSWERS_MS, empty));
  }

  async close(): Promise<void> {
    this.listener = undefined;
    await this.transport?.close().catch(ignore);
  }

  /** A question of the 2025 revisions, which comes in the middle of a call. */
  private async answer(question: Question, id: RequestId, signal: AbortSignal): Promise<ElicitResult> {
    const { onElicit, log } = this.options;
    const pending = this.pendingCalls.askerOf(id);
    const call = pending?.call;
    signal.addEventListener('abort', () => this.pendingCalls.forgetQuestion(id));
    try {
      if (!call && onElicit) return await onElicit(question, { signal });
      if (call) {
        return await new Promise((resolve, reject) => {
          call.onAbort(reject);
          pending.scope.runInAsyncScope(() => answerFor(call, question, onElicit)).then(resolve, reject);
        });
      }
      log.warn(
        'It asked a question that names no call, and it is not clear whose it is. Give its entry an onElicit.',
      );
    } catch (error) {
      if (call && !call.failure) call.abort(explainFailure(error, call));
    }
    // The app's own error is not for the server to read.
    throw new Error('The user could not be asked.');
  }
}
