import { Observable, Subject } from 'rxjs';
import type { CallOptions, ToolProgress, ToolResult } from '../call/call.types.js';
import { messageOf } from '../support/errors.js';
import { watchSignal } from '../support/waiting.js';
import {
  followProvider,
  isProvider,
  providerOf,
  ToolCallbackProvider,
} from '../tool/tool-callback.provider.js';
import type { ToolChange } from '../tool/tool-change.js';
import { matches, type ToolFilter } from '../tool/tool-filter.js';
import type { ToolCallback, ToolDefinition } from '../tool/tool.types.js';
import { type RegistryHost, STANDALONE_HOST } from './registry-host.js';
import { ToolIndex } from './tool-index.js';

/** What `registry.stream` emits: any progress, then the result. */
export type ToolEvent = ({ type: 'progress' } & ToolProgress) | { type: 'result'; result: ToolResult };

/** Every tool of the app, local and remote. It is complete before any provider's `onModuleInit`. */
export class ToolRegistry extends ToolCallbackProvider {
  private readonly changes = new Subject<ToolChange>();
  override readonly changes$: Observable<ToolChange> = this.changes.asObservable();

  private host = STANDALONE_HOST;
  private readonly index = new ToolIndex((tool) => this.host.adopt(tool));
  /** A provider whose tools may still be incomplete, because Nest is building the app. */
  private unsettled?: ToolCallbackProvider;

  /** @internal */
  static forApp(host: RegistryHost, discovered: ToolCallbackProvider): ToolRegistry {
    return Object.assign(new ToolRegistry(), { host, unsettled: discovered });
  }

  /** The tools, ordered by name. */
  list(filter: ToolFilter = {}): readonly ToolDefinition[] {
    return this.getToolCallbacks().filter((tool) => matches(tool, filter));
  }

  get(name: string): ToolCallback | undefined {
    return this.current().get(name);
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.current().all();
  }

  /** Calls a tool through its guards, on `options.request`. Rejects with a `ToolError`. */
  call(name: string, args?: unknown, options?: CallOptions): Promise<ToolResult> {
    return this.get(name)?.execute(args, options) ?? this.callMissing(name, args, options);
  }

  /** Like `call`, with progress. Each subscription makes a call, and unsubscribing cancels it. */
  stream(name: string, args?: unknown, options: CallOptions = {}): Observable<ToolEvent> {
    return new Observable((subscriber) => {
      const controller = new AbortController();
      const { signal } = options;
      if (signal) subscriber.add(watchSignal(signal, () => controller.abort(signal.reason)));
      const onProgress = (progress: ToolProgress): void => {
        subscriber.next({ type: 'progress', ...progress });
        return options.onProgress?.(progress);
      };
      this.call(name, args, { ...options, signal: controller.signal, onProgress }).then(
        (result) => {
          subscriber.next({ type: 'result', result });
          subscriber.complete();
        },
        (error: unknown) => subscriber.error(error),
      );
      return () => controller.abort();
    });
  }

  /** Adds a tool, or a provider whose changes are followed. Returns the function that removes it again. */
  register(tools: ToolCallback | ToolCallbackProvider): () => void {
    if (!isProvider(tools) && typeof tools?.execute !== 'function') {
      throw new TypeError(
        'registry.register takes a ToolCallback or a ToolCallbackProvider. See defineTool.',
      );
    }
    const provider = isProvider(tools) ? tools : providerOf([tools]);
    const registration = {};
    this.announce(this.current().replace(registration, provider.getToolCallbacks()));
    const subscription = followProvider(provider, this.host.log, (current) => {
      const skip = (error: unknown): void => this.host.log.error(`${messageOf(error)} It is left out.`);
      this.announce(this.index.replace(registration, current, skip));
    });
    return () => {
      subscription?.unsubscribe();
      this.announce(this.index.replace(registration, []));
    };
  }

  /** @internal */
  complete(): void {
    this.changes.complete();
  }

  private current(): ToolIndex {
    const { unsettled } = this;
    if (unsettled) {
      const settled = this.host.isBuilt();
      this.index.replace(unsettled, unsettled.getToolCallbacks());
      if (settled) this.unsettled = undefined;
    }
    return this.index;
  }

  private async callMissing(name: string, args?: unknown, options?: CallOptions): Promise<ToolResult> {
    const startedAt = performance.now();
    const error = await this.host.whyMissing(name, options);
    const arrived = this.get(name);
    if (!arrived) throw error;
    const timeoutMs =
      options?.timeoutMs && Math.max(Math.round(options.timeoutMs - (performance.now() - startedAt)), 1);
    return arrived.execute(args, { ...options, timeoutMs });
  }

  private announce(change: ToolChange | undefined): void {
    if (change) this.changes.next(change);
  }
}
