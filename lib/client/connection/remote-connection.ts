import { AsyncResource } from 'node:async_hooks';
import {
  isInputRequiredResult,
  type Transport,
  type VersionNegotiationOptions,
} from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import type { Question } from '../../call/call-context.js';
import type { Call } from '../../call/call.js';
import type { ElicitHandler, ToolProgress } from '../../call/call.types.js';
import { ToolError } from '../../call/tool.error.js';
import type { JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { ignore, MAX_DELAY_MS, settlesWithin, sleep } from '../../support/waiting.js';
import { SHOWS_PAGES } from '../../tool/tool-ui.js';
import { passProgress, remoteFailure } from '../tools/remote-result.js';
import { ConnectionError, connectionErrorOf, remoteErrorOf } from './connection.error.js';
import { answerRound, ElicitationRouter } from './elicitation.js';
import {
  DELIVERY_MS,
  FlowControl,
  type InFlightLimit,
  type PendingCall,
  PendingCalls,
} from './pending-calls.js';
import { asSent, type RemoteRequest, TolerantClient } from './tolerant.client.js';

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
  readonly calls: InFlightLimit;
  /** Is told of changes to the server's resources and prompts. Without it, the client does not subscribe to them. */
  readonly contentChanges?: { next(list: ContentChange['list']): void };
}

/** What is sent with a call, besides its arguments. */
export type SendOptions = Pick<PendingCall, 'headers' | 'reservation'> & { readonly meta?: JsonObject };

/** The events that a connection reports to its supervisor. */
interface ConnectionListener {
  closed(fault: ConnectionError): void;
  /** The transport reported an error. The connection may still work. */
  errored(): void;
  /** The tool list may be stale. */
  toolsChanged(): void;
  /** The server has announced a change to its tools, or its notification may have been missed. */
  changeAnnounced(): void;
}

/** One connection to a server. It never reconnects: the supervisor opens a new one. */
export class RemoteConnection {
  readonly pendingCalls = new PendingCalls();
  readonly flowControl: FlowControl;
  readonly client: TolerantClient;
  listener?: ConnectionListener;
  lastHeardAt = performance.now();
  /** Until when an aborted call excuses the server's silence in a health check. Any message from it clears this. */
  busyUntil?: number;
  /** Why the transport closed. Unset while it is open. */
  closeReason?: ConnectionError;
  /** The error that closed the transport, if it reported one, such as a child's exit code. */
  transportError?: ConnectionError;
  private transport?: Transport;
  /** Controllers that were never aborted, for reuse: on Node 20, a new signal costs a third of a call over stdio. */
  private readonly spareControllers: AbortController[] = [];

  constructor(
    readonly options: RemoteConnectionOptions,
    versionNegotiation: VersionNegotiationOptions,
  ) {
    const { info, openTelemetry, log, calls, contentChanges } = options;
    this.flowControl = new FlowControl(this.pendingCalls, calls, log);
    this.client = new TolerantClient(info, {
      // A server may list a tool's MCP App only for a client that can show apps, which a gateway's client may be.
      capabilities: { elicitation: { form: {} }, ...(contentChanges && SHOWS_PAGES) },
      extensions: [new TasksClientExtension()],
      versionNegotiation,
      openTelemetry,
      logger: { warn: (message: unknown) => log.warn(quote(String(message))) },
    });
    this.client.setNotificationHandler('notifications/tools/list_changed', () =>
      this.listener?.changeAnnounced(),
    );
    for (const list of contentChanges ? (['resources', 'prompts'] as const) : [])
      this.client.setNotificationHandler(`notifications/${list}/list_changed`, () =>
        contentChanges?.next(list),
      );
    const elicitations = new ElicitationRouter(this.pendingCalls, log, options.onElicit);
    this.client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) =>
      elicitations.answer(params as Question, mcpReq.id, mcpReq.signal),
    );
  }

  /** Whether all requests go over one stream, so that closing it ends every call. */
  get sharesOneStream(): boolean {
    return !this.transport?.hasPerRequestStream;
  }

  get hasSession(): boolean {
    return this.transport?.sessionId !== undefined;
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
  async call(
    request: RemoteRequest,
    call: Call,
    { headers, reservation, meta }: SendOptions,
  ): Promise<unknown> {
    const scope = new AsyncResource('McpCall');
    const { taskId } = request.params;
    const pending: PendingCall = { call, scope, headers, reservation, taskId, startedAt: performance.now() };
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

  /** Sends `tasks/cancel` with the headers of a call that may have been aborted. */
  async cancelTask(taskId: string, call: Call, sending: SendOptions): Promise<void> {
    const scope = new AsyncResource('McpCall');
    const slot = this.pendingCalls.add({ ...sending, call, scope, startedAt: performance.now() });
    const request = { method: 'tasks/cancel', params: { taskId } };
    await this.client
      .ask(request, request.params, { timeout: DELIVERY_MS, relatedRequestId: slot })
      .finally(() => this.pendingCalls.delete(slot));
  }

  /** Waits for pending calls before a disconnect: without limit if each has its own HTTP request, else briefly. */
  async drained(): Promise<void> {
    const empty = this.pendingCalls.whenEmpty();
    await (this.sharesOneStream ? settlesWithin(DRAIN_MS, empty) : empty);
  }

  async close(): Promise<void> {
    this.listener = undefined;
    await this.transport?.close().catch(ignore);
  }
}

/** A remote's list that may have changed: for all callers, or only for the user with that `topic`. */
export interface ContentChange {
  readonly list: 'resources' | 'prompts';
  readonly topic?: string;
}
