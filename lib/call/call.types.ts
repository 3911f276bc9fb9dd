import type {
  AuthInfo,
  ContentBlock,
  ElicitRequestFormParams,
  ElicitResult,
  Icon,
  ServerContext,
} from '@modelcontextprotocol/server';
import type { InferSchema, ToolSchema } from '../schema/schema.types.js';

/** The `source` of what the app declares itself. */
export const LOCAL = 'local';

/** What tools, resources and prompts have in common. It is enough to decide who may see one. */
export interface Definition {
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly icons?: readonly Icon[];
  readonly _meta?: Record<string, unknown>;
  /** Labels for choosing tools, in `registry.list` and for an endpoint. Clients never see them. */
  readonly tags: readonly string[];
  /** OAuth scopes that a caller must hold, all of them. */
  readonly scopes: readonly string[];
  /** `'local'`, or the name of the remote server. */
  readonly source: string;
}

/** Whether a tool runs as a task. With `'required'`, an MCP client must support the tasks extension. */
export type TaskMode = true | 'required';

/** What a successful call gives. */
export interface ToolResult {
  content: ContentBlock[];
  structuredContent?: unknown;
  _meta?: Record<string, unknown>;
}

/** One progress report of a running call. */
export interface ToolProgress {
  progress: number;
  total?: number;
  message?: string;
}

/** Puts a tool's question to the user. For `confirm`, the form has no fields and `accept` means yes. */
export type ElicitHandler = (
  question: Pick<ElicitRequestFormParams, 'message' | 'requestedSchema'>,
  options: { signal: AbortSignal },
) => ElicitResult | Promise<ElicitResult>;

/** The user's reply to `context.elicit`. */
export type Elicited<Content> =
  { action: 'accept'; content: Content } | { action: 'decline' | 'cancel'; content?: undefined };

/** Who is calling. */
export interface Caller {
  /** What guards, `REQUEST` and parameter decorators see: the Express or Fastify request, or an object in its place. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Nest's own `getRequest()`
  request?: any;
  /** The verified access token. Default: the one in `request.auth`. */
  auth?: AuthInfo;
  /** Runs no Nest guard, for callers that you trust. `scopes` are still checked. */
  skipGuards?: boolean;
}

/** Options of one call. A `ToolContext` is valid here, and hands on its caller, signal, progress and questions. */
export interface CallOptions extends Caller {
  signal?: AbortSignal;
  /** Overrides the tool's and the module's timeout. */
  timeoutMs?: number;
  onProgress?: (progress: ToolProgress) => void;
  /** Answers `context.confirm` and `context.elicit`. */
  onElicit?: ElicitHandler;
}

/** What a running tool knows about its call. */
export interface ToolContext extends Readonly<Caller> {
  /** Aborts when the caller cancels or disconnects, on a timeout, and when a shutdown stops waiting. */
  readonly signal: AbortSignal;
  /** The tool, resource or prompt being called. */
  readonly definition: Definition;
  /**
   * Who is calling: what `server.identify` gave, or without that option the token's subject, or else the id of
   * `request.user`. It is never a credential.
   */
  readonly callerId?: string;
  /** Set when only the guards are asked, and the tool will not run. A guard should then not use up a quota or nonce. */
  readonly isCheck?: boolean;
  /** The arguments before validation. Text such as `"true"` has been read as the value that the schema wants. */
  readonly arguments: unknown;
  /** The MCP SDK's request context, when the caller is an MCP client. */
  readonly mcp?: ServerContext;
  /** Reports progress, and restarts the timeout. */
  progress(done: number, total?: number, message?: string): void;
  /**
   * Asks the user for a yes or no. The call waits, and rejects with `TIMEOUT` or `ABORTED` if no answer
   * comes.
   *
   * An answer counts only once, and only for the same tool, arguments and caller. After it, the scopes and
   * guards are checked against the request that brought it. If there is no such request, or a 2025 client's
   * answer has reached another replica, they are checked against the call's own request, without any scope
   * that the answer's token lacks. That request still has the session and the user that middleware gave it.
   */
  confirm(message: string): Promise<boolean>;
  /** Asks the user to fill in a flat form. The call waits as for `confirm`. */
  elicit<Schema extends ToolSchema>(message: string, schema: Schema): Promise<Elicited<InferSchema<Schema>>>;
}

/** Wraps every call to every tool, once the scopes and guards have let the caller through. */
export interface ToolMiddleware {
  /** `next` runs the rest of the call, with other arguments if you give some. It rejects with a `ToolError`. */
  use(call: ToolContext, next: (args?: unknown) => Promise<ToolResult>): Promise<ToolResult>;
}

/**
 * Whether to ask the user before a tool runs, and in which words. A function gets the parsed input, and can
 * return `false` for a call that needs no question.
 */
export type Confirmation<Input> =
  boolean | string | ((input: Input, context: ToolContext) => boolean | string | Promise<boolean | string>);

/** The members of a `ToolContext` that are not call options. A check of options allows them, so that a context passes. */
export const CONTEXT_ONLY_KEYS = [
  'definition',
  'callerId',
  'isCheck',
  'arguments',
  'mcp',
  'progress',
  'confirm',
  'elicit',
] as const;
