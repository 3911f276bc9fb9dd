import { z } from 'zod';
import { bind, type Binding, perform, type Use } from '../../call/call-chain.js';
import type { CallOptions } from '../../call/call.types.js';
import { type Operation, readInput } from '../../call/operation.js';
import { ToolError } from '../../call/tool.error.js';
import type { ExposedServer, RemoteAnswers } from '../../resources/remote-content.js';
import { inputSchemaOf } from '../../schema/schema.js';
import type { JsonObject } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { useFor } from '../../tool/tool-callback.js';
import type { RemoteClient, WithClient } from '../remote-client.js';
import { DEFAULT_CONNECT_TIMEOUT_MS } from '../server-entry.js';
import type { ToolSource } from '../tools/tool-factory.js';
import { rulesOf } from '../tools/tool-overrides.js';
import { CONTENT_REQUESTS } from './content-requests.js';
import type { McpServerContent } from './mcp-server-content.js';

/** A client's handshake waits for the instructions, and some clients give it little more than this. */
const INSTRUCTIONS_MS = 1000;

/**
 * A server's resources, prompts and instructions, as operations under its entry's rules. Nothing is cached: each is
 * asked for with its caller's own connection and headers, so no caller gets what another one was shown.
 */
export class ServerContent implements ExposedServer {
  readonly name: string;
  readonly namePrefix: string;
  readonly tags: readonly string[];
  private readonly bindings = new Map<string, Binding>();
  private lastWarning?: string;

  constructor(
    private readonly source: ToolSource &
      Required<Pick<ToolSource, 'policy'>> & { connectTimeoutMs?: number },
    private readonly server: {
      readonly shared?: RemoteClient;
      readonly withClient: WithClient;
      readonly log: Log;
    },
  ) {
    ({ name: this.name, namePrefix: this.namePrefix = '', tags: this.tags = [] } = source);
  }

  get isDown(): boolean {
    const { shared } = this.server;
    return shared !== undefined && !shared.supervisor.connection;
  }

  forCaller(options: CallOptions): McpServerContent {
    const ask = async <Request extends keyof RemoteAnswers>(
      request: Request,
      params?: object,
    ): Promise<RemoteAnswers[Request]> => perform(this.binding(request, useFor(options)), params, options);
    return {
      instructions: () => ask('instructions'),
      listResources: () => ask('listResources'),
      listResourceTemplates: () => ask('listResourceTemplates'),
      readResource: (uri) => ask('readResource', { uri }),
      listPrompts: () => ask('listPrompts'),
      getPrompt: (name, args) => ask('getPrompt', { name, arguments: args }),
    };
  }

  served<Request extends keyof RemoteAnswers>(request: Request): Binding<RemoteAnswers[Request]> {
    return this.binding(request, 'served', this.patienceFor(request));
  }

  binding<Request extends keyof RemoteAnswers>(
    request: Request,
    use: Use,
    timeoutMs?: number,
  ): Binding<RemoteAnswers[Request]> {
    const key = `${use} ${request} ${timeoutMs}`;
    if (!this.bindings.has(key))
      this.bindings.set(key, bind(this.operationFor(request, timeoutMs), this.source.policy, use));
    return this.bindings.get(key) as Binding<RemoteAnswers[Request]>;
  }

  reportListFailure(error: unknown): void {
    // Other failures are the caller's own, or have been logged already.
    if (!(error instanceof ToolError) || !['TIMEOUT', 'RESULT_TOO_LARGE'].includes(error.code)) return;
    if (error.message !== this.lastWarning)
      this.server.log.warn(`A list is served without it. ${error.message}`);
    this.lastWarning = error.message;
  }

  private operationFor(request: keyof RemoteAnswers, timeoutMs?: number): Operation {
    const { name, tags, source } = this;
    const { subject, what, input, ask } = CONTENT_REQUESTS[request];
    // Who may use none of the server's tools may not use the server.
    const { scopes = [], decorators } = rulesOf(source)('*');
    const displayName = `${what} of server ${quote(name)}`;
    return {
      kind: 'content',
      definition: { name: `${name}__${subject}`, source: name, tags, scopes },
      displayName,
      codeLocation: displayName,
      decorators: decorators.length > 0 ? decorators : undefined,
      input: inputSchemaOf(input ?? z.object({})),
      timeoutMs: timeoutMs ?? source.timeoutMs,
      maxResultBytes: source.maxResultBytes,
      interceptors: 'endpoint',
      invoke: async (call, given) => {
        const params = (await readInput(call, given)) as JsonObject;
        return this.server.withClient<unknown>(call.caller, (client) => ask(client, params, call));
      },
      finish: (answer) => answer,
    };
  }

  /** A gateway joins the lists and the instructions of all its servers, so a slow one must not hold them up for long. */
  private patienceFor(request: keyof RemoteAnswers): number | undefined {
    if (request === 'instructions') return INSTRUCTIONS_MS;
    return request.startsWith('list')
      ? (this.source.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS)
      : undefined;
  }
}
