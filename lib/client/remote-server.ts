import type { Tool } from '@modelcontextprotocol/client';
import type { Call } from '../tool/call.js';
import type { JsonObject } from '../tool/json.js';
import type { Log, Runtime } from '../tool/runtime.js';
import { couldStartWith, looksAltered, modelSafeName, quote, withPrefix } from '../tool/tool-name.js';
import type { ToolErrorCode } from '../tool/tool.error.js';
import { explainToDeveloper, faultOf } from './fault.js';
import { Dialer } from './link/dialer.js';
import type { LinkOptions } from './link/link.js';
import { DEFAULT_CONNECT_TIMEOUT_MS, type McpServerEntry } from './server-entry.js';
import { RemoteCatalog } from './supervisor/remote-catalog.js';
import { Supervisor } from './supervisor/supervisor.js';
import { remoteFailure, unavailable } from './tools/remote-failure.js';
import type { ToolSource } from './tools/remote-tool.js';
import { selection } from './tools/tool-selection.js';

/** What remote servers need from the app. */
export type ClientApp = Pick<LinkOptions, 'info' | 'openTelemetry'> & { readonly runtime: Runtime };

const DEFAULT_HEARTBEAT_MS = 10_000;
const BEATS_PER_LIST = 3;
const MAX_SENDS = 3;
/** Failures that may be the link's fault. A tool's own error comes as a result. */
const SUSPICIOUS: ToolErrorCode[] = ['CONNECTION_LOST', 'TIMEOUT', 'UNAVAILABLE', 'TOOL_FAILED'];
/** A child that is killed while `npx` downloads it would never get any further. */
const CHILD_ATTEMPT_MS = 120_000;
const HTTP_ATTEMPT_MS = 10_000;

/** One entry of `mcpServers` at work: its supervisor, its tools, and the calls to them. */
export class RemoteServer {
  readonly supervisor: Supervisor;
  readonly catalog: RemoteCatalog;
  private readonly dialer: Dialer;
  private readonly connectTimeoutMs: number;
  private readonly prefix: string;
  private readonly log: Log;

  constructor(
    readonly name: string,
    readonly entry: McpServerEntry,
    { runtime, info, openTelemetry }: ClientApp,
  ) {
    const { heartbeatMs = DEFAULT_HEARTBEAT_MS, onElicit } = entry;
    const log = (this.log = logFor(name, runtime.log));
    this.connectTimeoutMs = entry.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS;
    this.prefix = entry.prefix === undefined ? `${name}__` : withPrefix(entry.prefix, '__', '');
    const source: ToolSource = {
      ...entry,
      name,
      runtime,
      nameOf: (remoteName) => modelSafeName(this.prefix + remoteName),
      send: (tool, args, call) => this.send(tool, args, call),
    };
    this.catalog = new RemoteCatalog(source, log, BEATS_PER_LIST * heartbeatMs);
    this.dialer = new Dialer(entry, runtime.limits, { info, openTelemetry, log, onElicit });
    const attemptMs = Math.max(this.dialer.http ? HTTP_ATTEMPT_MS : CHILD_ATTEMPT_MS, this.connectTimeoutMs);
    this.supervisor = new Supervisor(this.dialer, this.catalog, { heartbeatMs, attemptMs }, log);
  }

  /** Waits for the first attempt, within the limit. Rejects only if the server is required. */
  async start(): Promise<void> {
    if (await this.connectNow()) return;
    const { state$, fault } = this.supervisor;
    const silence = state$.value === 'connecting' && `gave no answer in ${this.connectTimeoutMs} ms`;
    if (!this.entry.required) {
      const hint =
        'command' in this.entry
          ? ' If it stays silent, it may need a proxy or other variable in its env.'
          : '';
      if (silence) this.log.warn(`It ${silence}, and goes on connecting.${hint}`);
      return;
    }
    const why = silence
      ? `it ${silence}. Raise connectTimeoutMs if it is only slow`
      : explainToDeveloper(fault);
    throw new Error(`The required MCP server ${quote(this.name)} is not available: ${why}`, { cause: fault });
  }

  async refresh(): Promise<void> {
    const { supervisor } = this;
    let fault = supervisor.link && (await supervisor.refresh(supervisor.link));
    // A new connection brings a new list.
    if (!supervisor.link) fault = (await this.connectNow()) ? undefined : supervisor.fault;
    if (fault) throw unavailable(`The tool list of server ${quote(this.name)}`, fault);
  }

  async finishAuth(params: URLSearchParams): Promise<void> {
    if (!this.dialer.http?.entry.authProvider)
      throw new Error(`MCP server ${quote(this.name)} has no authProvider.`);
    await this.dialer.http.finishAuth(params);
    await this.connectNow();
  }

  /** Whether a tool of this server could have the name, going by the entry alone. */
  couldSupply(toolName: string): boolean {
    if (!couldStartWith(toolName, this.prefix)) return false;
    if (looksAltered(toolName)) return true;
    return modelSafeName(toolName) === toolName && selection(this.entry)(toolName.slice(this.prefix.length));
  }

  /** Waits a little less than a call would, so that its caller learns that nothing was sent. */
  awaitLink(timeoutMs: number): ReturnType<Supervisor['awaitLink']> {
    return this.supervisor.awaitLink(Math.min(this.connectTimeoutMs, timeoutMs * 0.9));
  }

  async close(): Promise<void> {
    const closed = this.supervisor.close();
    this.catalog.clear();
    await closed;
  }

  private connectNow(): ReturnType<Supervisor['awaitLink']> {
    this.supervisor.connect();
    return this.supervisor.awaitLink(this.connectTimeoutMs);
  }

  /** Sends again only what provably never ran. */
  private async send(tool: Tool, args: JsonObject, call: Call): Promise<unknown> {
    const { supervisor, dialer } = this;
    const headers = dialer.http && (await dialer.http.headersFor(call.options));
    for (let sends = 1; ; sends++) {
      const link = supervisor.link ?? (await this.awaitLink(call.timeLeftMs));
      call.throwIfAborted();
      if (!link) throw unavailable(call.operation.subject, supervisor.fault);
      try {
        const answer = await link.call(tool, args, call, headers);
        supervisor.trust();
        return answer;
      } catch (error) {
        const fault = call.failure ? undefined : faultOf(error);
        const isSignedOut = fault?.kind === 'unauthorized' && fault.status === 401 && dialer.http?.asksPerson;
        if (fault?.kind === 'unsent' || isSignedOut) supervisor.drop(link, fault);
        if (fault?.kind === 'unsent' && sends < MAX_SENDS) continue;
        const failure = remoteFailure(error, call);
        if (SUSPICIOUS.includes(failure.code)) supervisor.suspect();
        // The server knows its tools better than the last list does.
        if (failure.code === 'TOOL_NOT_FOUND' || failure.code === 'INVALID_ARGUMENTS')
          link.listener?.toolsChanged();
        throw failure;
      }
    }
  }
}

function logFor(name: string, log: Log): Log {
  const named = (message: string): string => `MCP server ${quote(name)}: ${message}`;
  return {
    log: (message) => log.log(named(message)),
    warn: (message) => log.warn(named(message)),
    error: (message, details) => log.error(named(message), details),
  };
}
