import {
  type CompleteResult,
  type GetPromptResult,
  isSpecType,
  type Prompt,
  type PromptMessage,
  type ReadResourceResult,
  type Resource,
  type ResourceTemplateType,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import { bind, type Binding, perform, type Use } from '../call/call-chain.js';
import type { Call } from '../call/call.js';
import type { Caller, CallOptions } from '../call/call.types.js';
import { maskFailure, maxResultBytes, resultTooLarge } from '../call/failure.js';
import { type Operation, readInput } from '../call/operation.js';
import { ToolError } from '../call/tool.error.js';
import { inputSchemaOf } from '../schema/schema.js';
import { mapInTurns } from '../support/event-loop.js';
import { isObject, type JsonObject, withoutNulls, withoutUndefined } from '../support/json.js';
import type { Log } from '../support/log.js';
import { quote } from '../support/text.js';
import { useFor } from '../tool/tool-callback.js';
import type { RemoteRequest } from './connection/tolerant.client.js';
import type { RemoteClient } from './remote-client.js';
import { DEFAULT_CONNECT_TIMEOUT_MS } from './server-entry.js';
import { readAllPages } from './tools/listed-tools.js';
import { readBlock } from './tools/remote-result.js';
import type { ToolSource } from './tools/tool-factory.js';
import { rulesOf } from './tools/tool-rules.js';

/**
 * What a remote server offers one caller besides tools, from `McpConnections.get`. URIs and names are the
 * server's own. Each method asks the server, under the global guards and its entry's scopes, decorators and
 * limits, and rejects with a `ToolError`. Nothing is cached, and a list comes with all of its pages. Tool
 * middleware does not run, and `onToolCall` is not called.
 */
export interface McpServerContent {
  /** What the server tells models about itself. */
  instructions(): Promise<string | undefined>;
  listResources(): Promise<Resource[]>;
  listResourceTemplates(): Promise<ResourceTemplateType[]>;
  readResource(uri: string): Promise<ReadResourceResult>;
  listPrompts(): Promise<Prompt[]>;
  getPrompt(name: string, args?: Record<string, string>): Promise<GetPromptResult>;
}

/** A client's handshake waits for the instructions, and some clients time out soon after this. */
const INSTRUCTIONS_MS = 1000;

/**
 * A server's resources, prompts and instructions, as operations under its entry's rules. Nothing is cached: each is
 * asked for with its caller's own connection and headers, so no caller gets what another one was shown.
 */
export class ServerContent {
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
      withClient<Result>(caller: Caller, work: (client: RemoteClient) => Promise<Result>): Promise<Result>;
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

  /** A gateway joins the lists and instructions of all its servers, so a slow one must not hold them up for long. */
  served<Request extends keyof RemoteAnswers>(request: Request): Binding<RemoteAnswers[Request]> {
    if (request === 'instructions') return this.binding(request, 'served', INSTRUCTIONS_MS);
    const { connectTimeoutMs = DEFAULT_CONNECT_TIMEOUT_MS } = this.source;
    return this.binding(request, 'served', request.startsWith('list') ? connectTimeoutMs : undefined);
  }

  reportListFailure(error: unknown): void {
    // Other failures are the caller's own, or have been logged already.
    if (!(error instanceof ToolError) || !['TIMEOUT', 'RESULT_TOO_LARGE'].includes(error.code)) return;
    if (error.message !== this.lastWarning)
      this.server.log.warn(`A list is served without it. ${error.message}`);
    this.lastWarning = error.message;
  }

  private binding<Request extends keyof RemoteAnswers>(
    request: Request,
    use: Use,
    timeoutMs?: number,
  ): Binding<RemoteAnswers[Request]> {
    const key = `${use} ${request} ${timeoutMs}`;
    if (!this.bindings.has(key))
      this.bindings.set(key, bind(this.operationFor(request, timeoutMs), this.source.policy, use));
    return this.bindings.get(key) as Binding<RemoteAnswers[Request]>;
  }

  private operationFor(request: keyof RemoteAnswers, timeoutMs?: number): Operation {
    const { name, tags, source } = this;
    const { subject, what, input, ask, subjectOf } = CONTENT_REQUESTS[request];
    // Rules for `*` restrict every tool of the server, so they restrict its resources and prompts too.
    const { scopes = [], decorators } = rulesOf(source)('*');
    const displayName = `${what} of server ${quote(name)}`;
    return {
      kind: 'content',
      subjectOf,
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
}

/** How one kind of request is made, and its answer read. */
interface ContentRequest<Answer> {
  /** What it is about, which names it to guards and to `server.visible`. */
  readonly subject: 'instructions' | 'resources' | 'prompts' | 'completions';
  /** Its name in messages, before "of server …". */
  readonly what: string;
  readonly input?: z.ZodType<JsonObject>;
  readonly subjectOf?: Operation['subjectOf'];
  ask(client: RemoteClient, params: JsonObject, call: Call): Promise<Answer>;
}

const CONTENT_REQUESTS: { [Name in keyof RemoteAnswers]: ContentRequest<RemoteAnswers[Name]> } = {
  instructions: {
    subject: 'instructions',
    what: 'The description',
    ask: (client, _params, call) => client.instructions(call),
  },
  listResources: {
    subject: 'resources',
    what: 'The resource list',
    ask: listing('resources/list', 'resources', 'resources', isSpecType.Resource),
  },
  listResourceTemplates: {
    subject: 'resources',
    what: 'The template list',
    ask: listing('resources/templates/list', 'resources', 'resourceTemplates', isSpecType.ResourceTemplate),
  },
  readResource: {
    subject: 'resources',
    what: 'A resource',
    subjectOf: (args) => ({ kind: 'resource', name: String((args as JsonObject).uri) }),
    input: z.object({ uri: z.string().min(1) }),
    async ask(client, params, call) {
      const answer = await client.send({ method: 'resources/read', params, feature: 'resources' }, call);
      const contents = await mapInTurns(arrayIn(answer, 'contents', call), (given) => {
        const item: unknown = isObject(given) && { uri: params.uri, ...withoutNulls(given) };
        if (isSpecType.TextResourceContents(item) || isSpecType.BlobResourceContents(item)) return item;
        throw malformed('an item of contents has neither text nor a blob', call);
      });
      return { contents };
    },
  },
  listPrompts: {
    subject: 'prompts',
    what: 'The prompt list',
    ask: listing('prompts/list', 'prompts', 'prompts', isSpecType.Prompt),
  },
  getPrompt: {
    subject: 'prompts',
    what: 'A prompt',
    subjectOf: (args) => ({ kind: 'prompt', name: String((args as JsonObject).name) }),
    input: z.object({ name: z.string().min(1), arguments: z.record(z.string(), z.string()).optional() }),
    async ask(client, params, call) {
      const answer = await client.send({ method: 'prompts/get', params, feature: 'prompts' }, call);
      const messages = await mapInTurns(arrayIn(answer, 'messages', call), (given): PromptMessage => {
        if (isObject(given) && (given.role === 'user' || given.role === 'assistant'))
          return { role: given.role, content: readBlock(given.content) };
        throw malformed('a message is neither from the user nor from the assistant', call);
      });
      const { description } = answer as JsonObject;
      return withoutUndefined({
        description: typeof description === 'string' ? description : undefined,
        messages,
      });
    },
  },
  complete: {
    subject: 'completions',
    what: 'A completion',
    input: z.looseObject({}),
    async ask(client, params, call) {
      const answer = await client.send(
        { method: 'completion/complete', params, feature: 'completions' },
        call,
      );
      const result = { completion: isObject(answer) && answer.completion };
      return isSpecType.CompleteResult(result) ? result : { completion: { values: [] } };
    },
  },
};

/** Reads all pages of a list as one result. Drops an invalid entry, for which clients would refuse the whole list. */
function listing<Entry>(
  method: string,
  feature: RemoteRequest['feature'],
  member: string,
  isEntry: (value: unknown) => boolean,
): ContentRequest<Entry[]>['ask'] {
  return async (client, _params, call) => {
    const readPage = async (cursor?: string): Promise<unknown> =>
      (await client.send({ method, feature, params: withoutUndefined({ cursor }) }, call)) ?? {
        [member]: [],
      };
    const { entries } = await readAllPages(readPage, {
      member,
      maxBytes: maxResultBytes(call),
      minEntryBytes: 0,
      tooLarge: () => resultTooLarge(call),
    });
    const read = await mapInTurns(entries, (given) => {
      const entry = isObject(given) ? withoutNulls(given) : given;
      return isEntry(entry) ? [entry as Entry] : [];
    });
    return read.flat();
  };
}

function arrayIn(answer: unknown, member: string, call: Call): unknown[] {
  if (answer === undefined) {
    const message = `${call.operation.displayName} was not found: that server has none.`;
    throw new ToolError(message, { code: 'INVALID_ARGUMENTS' });
  }
  if (isObject(answer) && Array.isArray(answer[member])) return answer[member];
  throw malformed(`its answer has no ${member} array`, call);
}

function malformed(why: string, call: Call): ToolError {
  return maskFailure(new Error(`The server breaks the protocol: ${why}.`), call, 'INVALID_OUTPUT');
}

/** What can be asked of a remote server besides its tools, and what each request gives. */
export interface RemoteAnswers {
  instructions: string | undefined;
  listResources: Resource[];
  listResourceTemplates: ResourceTemplateType[];
  readResource: ReadResourceResult;
  listPrompts: Prompt[];
  getPrompt: GetPromptResult;
  complete: CompleteResult;
}
