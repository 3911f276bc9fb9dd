import { type Observable, Subject } from 'rxjs';
import type { CallOptions, ToolResult } from '../../call/call.types.js';
import { ToolError, toolNotFound } from '../../call/tool.error.js';
import { checkOptions, options as optionsOf, withMethods } from '../../support/check-options.js';
import { messageOf, withErrorPrefix } from '../../support/errors.js';
import { STDERR_LOG } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { inTurn } from '../../support/turns.js';
import { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import type { ToolChange } from '../../tool/tool-change.js';
import type { ToolCallback, ToolDefinition } from '../../tool/tool.types.js';
import { serverName } from '../check-entry.js';
import { readAllPages, toolList } from '../list-pages.js';
import { serverLog } from '../server-log.js';
import { isNamed } from '../tools/listed-tool.js';
import { remoteFailure } from '../tools/remote-failure.js';
import {
  type RemoteToolOptions,
  remoteToolOptions,
  ToolFactory,
  type ToolSource,
} from '../tools/tool-factory.js';
import { unmatchedWarning } from '../tools/unmatched-patterns.js';
import { callToolOn, type McpClientLike } from './client-like.js';

/** The options of `McpToolAdapter`. */
export interface McpToolAdapterOptions extends RemoteToolOptions {
  /** The `source` of the tools, and the server's name in errors. Default: `'remote'`. */
  name?: string;
}

const adapterOptions = optionsOf({ ...remoteToolOptions, name: serverName }).partial();

/** The tools of an MCP client that you have connected yourself. It lists once, and does not reconnect. */
export class McpToolAdapter extends ToolCallbackProvider {
  private readonly changes = new Subject<ToolChange>();
  /** Emits once, when `close` takes the tools away. */
  override readonly changes$: Observable<ToolChange> = this.changes.asObservable();

  private readonly source: ToolSource;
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
      checkOptions(adapterOptions, options);
    });
    this.source = {
      ...options,
      name: options.name ?? 'remote',
      send: async (target, args, call) => {
        try {
          this.expect('ready');
          return await callToolOn(client, target, args, call);
        } catch (error) {
          throw remoteFailure(error, call);
        }
      },
    };
  }

  get state(): 'new' | 'initializing' | 'ready' | 'closed' {
    return this.phase;
  }

  /** Reads the list, once: a second call shares the first one's work. After a failure it may be tried again. */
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

  /** Rejects with a `ToolError`. */
  async call(name: string, args?: unknown, options: AbortSignal | CallOptions = {}): Promise<ToolResult> {
    const tool = this.get(name);
    if (!tool) throw toolNotFound(name);
    return tool.execute(args, 'aborted' in options ? { signal: options } : options);
  }

  /** Closes the client, once, however often it is called. */
  close(): Promise<void> {
    if (this.closing) return this.closing;
    // Set before any follower hears of it, since one may call this again.
    let settle!: (closed: Promise<void>) => void;
    this.closing = new Promise((resolve) => (settle = resolve));
    settle(this.shutDown());
    return this.closing;
  }

  private async load(): Promise<this> {
    this.phase = 'initializing';
    try {
      const { entries } = await readAllPages(async (cursor) => {
        this.expect('initializing');
        return cursor === undefined ? this.client.listTools() : this.client.listTools({ cursor });
      }, toolList());
      this.expect('initializing');
      const tools = await this.toolsOf(entries);
      this.expect('initializing');
      this.tools = tools;
      this.phase = 'ready';
      return this;
    } catch (error) {
      if (this.closing) throw this.notReady();
      this.phase = 'new';
      this.initializing = undefined;
      throw new Error(`Server ${quote(this.source.name)} gave no usable tools: ${messageOf(error)}`, {
        cause: error,
      });
    }
  }

  private async toolsOf(entries: unknown[]): Promise<Map<string, ToolCallback>> {
    const names = new Set<string>();
    const tools = new Map<string, ToolCallback>();
    const log = serverLog(this.source.name, STDERR_LOG, false);
    const factory = new ToolFactory(this.source, log);
    for (const [index, entry] of entries.entries()) {
      if (!isNamed(entry)) throw new Error(`entry ${index + 1} of its list has no name.`);
      if (names.has(entry.name)) throw new Error(`its list has a duplicate of ${quote(entry.name)}.`);
      names.add(entry.name);
      if (!factory.names.isSelected(entry.name)) continue;
      const { callback } = await inTurn(() => factory.toolFor(entry));
      if (callback) tools.set(entry.name, callback);
    }
    const warning = unmatchedWarning(names, this.source);
    if (warning) log.warn(warning);
    return tools;
  }

  private async shutDown(): Promise<void> {
    const removed = [...this.tools.values()];
    this.tools.clear();
    // While still ready, since a follower answers by asking for the tools.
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
