import { type Observable, Subject } from 'rxjs';
import type { CallOptions, ToolResult } from '../call/call.types.js';
import { ToolError, toolNotFound } from '../call/tool.error.js';
import { checkOptions, withMethods } from '../support/check-options.js';
import { messageOf, withErrorPrefix } from '../support/errors.js';
import { quote } from '../support/text.js';
import { ToolCallbackProvider, type ToolChange } from '../tool/tool-callback.provider.js';
import type { ToolCallback, ToolDefinition } from '../tool/tool.types.js';
import { checkAdapterOptions, type RemoteToolOptions } from './server-entry.js';
import type { McpClientLike } from './tools/adapted-client.js';

/** The options of `McpToolAdapter`. */
export interface McpToolAdapterOptions extends RemoteToolOptions {
  /** The `source` of the tools, and the server's name in errors. Default: `'remote'`. */
  name?: string;
}

/**
 * The tools of an MCP client that you have connected yourself: a `Client` of SDK v1 or v2, or any object with
 * `listTools` and `callTool`. It lists the tools once, under their own names, and does not reconnect. It adds
 * nothing to a request, and sends nothing for an aborted signal or after `close()`.
 */
export class McpToolAdapter extends ToolCallbackProvider {
  private readonly changes = new Subject<ToolChange>();
  /** Emits once, when `close` takes the tools away. */
  override readonly changes$: Observable<ToolChange> = this.changes.asObservable();

  private readonly options: RemoteToolOptions & { name: string };
  private phase: McpToolAdapter['state'] = 'new';
  private tools = new Map<string, ToolCallback>();
  private initializing?: Promise<this>;
  private closing?: Promise<void>;

  constructor(
    private readonly client: McpClientLike,
    options: McpToolAdapterOptions = {},
  ) {
    super();
    withErrorPrefix('McpToolAdapter', () => {
      checkOptions(withMethods('a client with listTools and callTool', 'listTools', 'callTool'), client);
      checkAdapterOptions(options);
    });
    this.options = { ...options, name: options.name ?? 'remote' };
  }

  /** Goes through these in order, and back to `'new'` if `initialize` fails. */
  get state(): 'new' | 'initializing' | 'ready' | 'closed' {
    return this.phase;
  }

  /**
   * Reads the list, once: a second call shares the first one's work. A list with a nameless or a repeated
   * tool is refused whole. After a failure it may be tried again.
   */
  async initialize(): Promise<this> {
    if (this.phase === 'closed') throw this.notReady();
    return (this.initializing ??= this.load());
  }

  list(): readonly ToolDefinition[] {
    return this.getToolCallbacks();
  }

  get(name: string): ToolCallback | undefined {
    this.expect('ready');
    return this.tools.get(name);
  }

  getToolCallbacks(): readonly ToolCallback[] {
    this.expect('ready');
    return [...this.tools.values()];
  }

  /** Rejects with a `ToolError`, whose code is `NOT_READY` unless the adapter is ready. */
  async call(name: string, args?: unknown, options: AbortSignal | CallOptions = {}): Promise<ToolResult> {
    const tool = this.get(name);
    if (!tool) throw toolNotFound(name);
    return tool.execute(args, 'aborted' in options ? { signal: options } : options);
  }

  /** Closes the client, once, however often it is called. The app does not call it for you. */
  close(): Promise<void> {
    if (this.closing) return this.closing;
    // `closing` is set before `changes$` emits, since a subscriber may call `close` again.
    let settle!: (closed: Promise<void>) => void;
    this.closing = new Promise((resolve) => (settle = resolve));
    settle(this.shutDown());
    return this.closing;
  }

  private async load(): Promise<this> {
    this.phase = 'initializing';
    try {
      // Imported here, since it loads the SDK's client, which an app without an adapter has no use for.
      const { adaptTools } = await import('./tools/adapted-client.js');
      const tools = await adaptTools(this.client, this.options, (state) => this.expect(state));
      this.expect('initializing');
      this.tools = tools;
      this.phase = 'ready';
      return this;
    } catch (error) {
      if (this.closing) throw this.notReady();
      this.phase = 'new';
      this.initializing = undefined;
      throw new Error(`Server ${quote(this.options.name)} gave no usable tools: ${messageOf(error)}`, {
        cause: error,
      });
    }
  }

  private async shutDown(): Promise<void> {
    const removed = [...this.tools.values()];
    this.tools.clear();
    // Emit while the adapter is still ready, since a subscriber reacts by asking for the tools.
    if (removed.length > 0) this.changes.next({ added: [], removed, updated: [] });
    this.phase = 'closed';
    this.changes.complete();
    await this.client.close?.();
  }

  private expect(state: McpToolAdapter['state']): void {
    if (this.phase !== state) throw this.notReady();
  }

  private notReady(): ToolError {
    const fix = this.phase === 'closed' ? 'Make a new one.' : 'Await initialize() first.';
    return new ToolError(`The adapter is not ready: it is ${this.phase}. ${fix}`, { code: 'NOT_READY' });
  }
}
