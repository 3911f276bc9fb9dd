import { AsyncResource } from 'node:async_hooks';
import {
  type ElicitResult,
  isInputRequiredResult,
  type RequestId,
  type Transport,
  type VersionNegotiationOptions,
} from '@modelcontextprotocol/client';
import type { Call } from '../../call/call.js';
import type { ElicitHandler, ToolProgress } from '../../call/call.types.js';
import { explainFailure } from '../../call/failure.js';
import type { Question } from '../../call/question.js';
import { ToolError } from '../../call/tool.error.js';
import type { ContentChange } from '../../resources/remote-content.js';
import type { JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { ignore, MAX_DELAY_MS, settlesWithin, sleep } from '../../support/waiting.js';
import type { Allowance } from '../allowance.js';
import { ConnectionError, connectionErrorOf, remoteErrorOf } from '../connection.error.js';
import type { RemoteRequest } from '../remote-request.js';
import { remoteFailure } from '../tools/remote-failure.js';
import { passProgress } from '../tools/remote-result.js';
import { type PendingCall, PendingCalls } from '../transports/pending-calls.js';
import { Traffic } from '../transports/traffic.js';
import { answerFor, answerRound } from './remote-questions.js';
import { asSent, TolerantClient } from './tolerant.client.js';

const MAX_ROUNDS = 50;
const POLL_MS = 100;
const DRAIN_MS = 100;
const MAX_SPARE_CONTROLLERS = 64;

export interface RemoteConnectionOptions {
  readonly info: { name: string; version: string };
  readonly openTelemetry: boolean;
  readonly log: Log;
  readonly onElicit?: ElicitHandler;
  /** The calls in flight to the server, over all its connections. */
  readonly calls: Allowance;
  /** Hears of changes to the server's resources and prompts. Without it, they are not listened for. */
  readonly contentNotices?: { next(list: ContentChange['list']): void };
}

/** What goes with a call, besides its arguments. */
export type Sending = Pick<PendingCall, 'headers' | 'share'> & { readonly meta?: JsonObject };

/** The events that a connection reports to its supervisor. */
export interface ConnectionListener {
  closed(fault: ConnectionError): void;
  /** The transport reported an error. The connection may still work. */
  errored(): void;
  /** The tool list may be stale. */
  toolsChanged(): void;
  /** The server has said that its tools have changed, or may have said so unheard. */
  changeAnnounced(): void;
}

/** One connection to a server. It never reconnects: the supervisor opens a new one. */
export class RemoteConnection {
  readonly pendingCalls = new PendingCalls();
  readonly traffic: Traffic;
  readonly client: TolerantClient;
  listener?: ConnectionListener;
  lastHeardAt = performance.now();
  /**
   * Until when the server may be busy with an aborted call, so that its silence does not fail a health check. Any
   * message from the server clears it.
   */
  busyUntil?: number;
  /** Why the transport closed. Unset while it is open. */
  closeReason?: ConnectionError;
  /** The error that closed the transport, if it reported one, such as a child's exit code. */
  transportError?: ConnectionError;
  private transport?: Transport;
  private hasWarnedOfQuestion = false;
  /** Controllers that were never aborted, for reuse: on Node 20, a new signal costs a third of a call over stdio. */
  private readonly spareControllers: AbortController[] = [];

  constructor(
    readonly options: RemoteConnectionOptions,
    versionNegotiation: VersionNegotiationOptions,
  ) {
    const { info, openTelemetry, log, calls, contentNotices } = options;
    this.traffic = new Traffic(this.pendingCalls, calls, log);
    this.client = new TolerantClient(info, {
      capabilities: { elicitation: { form: {} } },
      versionNegotiation,
      openTelemetry,
      logger: { warn: (message: unknown) => log.warn(quote(String(message))) },
    });
    this.client.setNotificationHandler('notifications/tools/list_changed', () =>
      this.listener?.changeAnnounced(),
    );
    for (const list of contentNotices ? (['resources', 'prompts'] as const) : [])
      this.client.setNotificationHandler(`notifications/${list}/list_changed`, () =>
        contentNotices?.next(list),
      );
    this.client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) =>
      this.answer(params as Question, mcpReq.id, mcpReq.signal),
    );
  }

  /** Whether all requests go over one stream, so that closing it ends every call. */
  get sharesOneStream(): boolean {
    return !this.transport?.hasPerRequestStream;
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
      this.listener?.errored();
    };
    transport.onclose = () => {
      if (!this.closeReason && lastFault?.kind === 'lost') this.transportError = lastFault;
      this.closeReason ??= this.transportError ?? new ConnectionError('lost', 'the connection closed');
      this.listener?.closed(this.closeReason);
    };
    await this.client.connect(transport, { timeout });
  }

  /** Sends a request, answers the server's questions, and resolves to the final result. */
  async call(request: RemoteRequest, call: Call, { headers, share, meta }: Sending): Promise<unknown> {
    const scope = new AsyncResource('McpCall');
    const pending: PendingCall = { call, scope, headers, share, startedAt: performance.now() };
    const slot = this.pendingCalls.add(pending);
    const controller = this.spareControllers.pop() ?? new AbortController();
    let isPending = true;
    call.onAbort((error) => isPending && controller.abort(error));
    const options = {
      signal: controller.signal,
      timeout: MAX_DELAY_MS,
      relatedRequestId: slot,
      allowInputRequired: true,
      // Always asked for, since progress restarts the timeout.
      onprogress: (report: ToolProgress) => {
        pending.hasBegun = true;
        scope.runInAsyncScope(() => passProgress(report, call));
      },
    };
    const params = meta ? { ...request.params, _meta: meta } : request.params;
    let answers: object | undefined;
    try {
      for (let round = 0; round < MAX_ROUNDS; round++) {
        const result = await this.client.ask(request, { ...params, ...answers }, options);
        if (!isInputRequiredResult(result)) return result && asSent(result);
        pending.hasBegun = true;
        answers = await answerRound(call, result, this.options.onElicit);
        if (!('inputResponses' in answers)) await sleep(POLL_MS);
      }
      throw new ToolError(`${call.operation.displayName} was still asking after ${MAX_ROUNDS} rounds.`);
    } catch (error) {
      const fault = connectionErrorOf(error);
      // Part of the call has run, so report it as `lost`. As `unsent`, it would be retried and run twice.
      if (pending.hasBegun && (fault?.kind === 'unsent' || fault?.kind === 'refused'))
        throw new ConnectionError('lost', fault.message);
      if (pending.hasBegun && remoteErrorOf(error)) throw remoteFailure(error, call);
      throw this.closeReason && fault?.kind === 'lost' ? this.closeReason : error;
    } finally {
      isPending = false;
      this.pendingCalls.delete(slot);
      if (call.failure?.code === 'ABORTED') this.busyUntil ??= performance.now() + call.timeLeftMs;
      if (call.failure) this.pendingCalls.noteAbandoned(call);
      else if (this.spareControllers.length < MAX_SPARE_CONTROLLERS) this.spareControllers.push(controller);
    }
  }

  /**
   * Waits for pending calls before a disconnect. Over Streamable HTTP each has its own request and may still be
   * answered, so there is no limit. Other transports get only a moment.
   */
  async drained(): Promise<void> {
    const empty = this.pendingCalls.whenEmpty();
    await (this.sharesOneStream ? settlesWithin(DRAIN_MS, empty) : empty);
  }

  async close(): Promise<void> {
    this.listener = undefined;
    await this.transport?.close().catch(ignore);
  }

  /** Handles `elicitation/create`, which a server of the 2025 revisions sends in the middle of a call. */
  private async answer(question: Question, id: RequestId, signal: AbortSignal): Promise<ElicitResult> {
    const { onElicit, log } = this.options;
    const pending = this.pendingCalls.callForQuestion(id);
    const call = pending?.call;
    if (pending) pending.hasBegun = true;
    signal.addEventListener('abort', () => this.pendingCalls.forgetQuestion(id));
    try {
      if (!call && onElicit) return await onElicit(question, { signal });
      if (call) {
        return await new Promise((resolve, reject) => {
          call.onAbort(reject);
          pending.scope.runInAsyncScope(() => answerFor(call, question, onElicit)).then(resolve, reject);
        });
      }
      if (!this.hasWarnedOfQuestion)
        log.warn(
          'It asked a question that names no call, and it is not clear whose it is. Give its entry an onElicit.',
        );
      this.hasWarnedOfQuestion = true;
    } catch (error) {
      if (call && !call.failure) call.abort(explainFailure(error, call));
    }
    // A fixed message, since the app's own error may hold details that the server must not see.
    throw new Error('The user could not be asked.');
  }
}
