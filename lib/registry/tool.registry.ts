import { type Observable, Subject } from 'rxjs';
import { perform } from '../call/call-chain.js';
import type { Caller, CallOptions, ToolResult } from '../call/call.types.js';
import { callerIn } from '../call/caller.js';
import { markFailedTool } from '../call/failure.js';
import { type Policy, standalonePolicy } from '../call/policy.js';
import type { CallEvent, ToolCallEvent } from '../call/call-events.js';
import { type ToolError, toolNotFound } from '../call/tool.error.js';
import { messageOf } from '../support/errors.js';
import { type PerUserTools, ToolAccess, type ToolSupply } from '../tool/tool-access.js';
import { bindingOf } from '../tool/tool-binding.js';
import { bindTool, callbackOf } from '../tool/tool-callback.js';
import {
  followProvider,
  isProvider,
  providerOf,
  ToolCallbackProvider,
  type ToolChange,
} from '../tool/tool-callback.provider.js';
import {
  listMatching,
  optionsCheck,
  SEARCH,
  type ToolFilter,
  type ToolRanking,
  type ToolSearchOptions,
} from '../tool/tool-filter.js';
import type { ToolCallback, ToolDefinition } from '../tool/tool.types.js';
import {
  type RemoteToolTypes,
  streamCall,
  type ToolCallParameters,
  type ToolEvent,
  type ToolResultOf,
} from './registry-calls.js';
import { ToolIndex } from './tool-index.js';
import { ToolRegistryView } from './tool-registry.view.js';

const checkCaller = optionsCheck('registry.for', {});

/** What a registry needs from the app around it. */
export interface RegistryHost {
  readonly policy: Policy;
  readonly perUser?: PerUserTools;

  /** Whether Nest has created every provider. */
  isBuilt(): boolean;
  /** The error for a name that no tool has. It may wait for a server that could supply the name. */
  whyMissing(name: string, options?: CallOptions): ToolError | Promise<ToolError>;
}

/** Every tool of the app, local and remote. It is complete before any provider's `onModuleInit`. */
export class ToolRegistry extends ToolCallbackProvider {
  private readonly changes = new Subject<ToolChange>();
  /** Emits each change to the tools, as `{ added, removed, updated }`. */
  override readonly changes$: Observable<ToolChange> = this.changes.asObservable();

  private host = standaloneHost();
  private readonly index = new ToolIndex(
    (tool) => this.adopt(tool),
    (message) => this.policy.runtime.log.warn(message),
  );
  private access = this.accessFor({ isAppsOwn: true });
  /** The discovered tools while Nest is still building the app. More may appear, so each lookup reads them again. */
  private incomplete?: ToolCallbackProvider;

  private ranking?: ToolRanking;

  /**
   * Makes the ranking for a registry that was given none. The package's root sets it, as the core imports no feature.
   * @internal
   */
  static defaultSearch: (registry: ToolRegistry) => ToolRanking;

  /** @internal */
  static forApp(host: RegistryHost, discovered: ToolCallbackProvider): ToolRegistry {
    const registry = new ToolRegistry();
    registry.host = host;
    registry.access = registry.accessFor({ isAppsOwn: true });
    registry.incomplete = discovered;
    return registry;
  }

  /** Emits once for each call to a tool, when it has ended. A subscriber that throws harms nothing. */
  get calls$(): Observable<ToolCallEvent> {
    return this.policy.runtime.events.ofTools$;
  }

  /** Like `calls$`, and also emits for each read of a resource and each prompt that is fetched. */
  get events$(): Observable<CallEvent> {
    return this.policy.runtime.events.all$;
  }

  /** @internal */
  get policy(): Policy {
    return this.host.policy;
  }

  /** @internal */
  get [SEARCH](): ToolRanking {
    return (this.ranking ??= ToolRegistry.defaultSearch(this));
  }

  /** @internal */
  set [SEARCH](ranking: ToolRanking) {
    this.ranking = ranking;
  }

  /**
   * The tools' definitions, ordered by name. The filter takes `source`, `tags`, `include` and `exclude`.
   * Tools of `perUser` servers are only in a caller's view.
   */
  list(filter: ToolFilter = {}): readonly ToolDefinition[] {
    return listMatching(this.getToolCallbacks(), filter);
  }

  /**
   * The tools that fit a query best, the best first. The options are those of `list`, and `limit`. A tool
   * with `ui.visibility: ['app']` is never found, and a search has no call event.
   *
   * Tools are ranked by BM25 over their names, titles, descriptions and parameters. A name such as
   * `getUserById` is split into words, English words are reduced to their stems, and Chinese, Japanese,
   * Korean and Thai are read by pairs of characters.
   *
   * Tools whose exact names are in the query come first, with or without a server's prefix. In a sentence, a
   * name that is a plain word, such as `search`, counts only as a word. Without a `limit` there are up to
   * five results, or one for each name in the query if that is more, up to 20.
   *
   * Only the first 4,000 characters of a query count, and an empty query finds nothing. The index is built at
   * the first search, and follows the registry from then on.
   */
  search(query: string, options?: ToolSearchOptions): Promise<readonly ToolDefinition[]> {
    return this[SEARCH].among(this.getToolCallbacks(), query, options);
  }

  /** The tool of this name, as its definition with an `execute` method. */
  get(name: string): ToolCallback | undefined {
    return this.current().get(name);
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.current().all();
  }

  /**
   * Calls a tool through its guards. A remote tool is guarded if the options name a caller. Rejects with a
   * `ToolError`.
   *
   * A tool can pass its context as the options, and calls nest up to `limits.maxCallDepth` deep:
   * - The inner tool's progress restarts the outer tool's timeout. It also reaches the caller, unless the
   *   outer tool reports progress of its own.
   * - If the outer tool does not catch an error which says that the inner tool did not run, the outer call
   *   fails with `TOOL_FAILED`, since it may have done part of its work.
   * - A call that is given only the `{ request }` of a running tool, job or route tool is aborted with that
   *   outer call too. A call that starts after the outer one has ended is not, so a tool can still clean up.
   *
   * A tool with `task` runs at once, without the queue, if it is called from a job, or from a lifecycle hook
   * before the worker has started or after it has stopped. There it could wait for a worker for ever.
   */
  call<Name extends string>(
    name: Name | keyof RemoteToolTypes,
    ...rest: ToolCallParameters<Name>
  ): Promise<ToolResultOf<Name>>;
  call(name: string, args?: unknown, options?: CallOptions): Promise<ToolResult> {
    return this.callThrough(this.access, name, args, options);
  }

  /** What one caller may use, remote tools included. Calls through it are made as that caller, behind the guards. */
  async for(caller: Caller): Promise<ToolRegistryView> {
    checkCaller(caller);
    return ToolRegistryView.of(this, callerIn(caller), this.accessFor({}), this.host.perUser);
  }

  /**
   * Like `call`, but emits the progress and then the result. Each subscription makes a call, and
   * unsubscribing cancels it.
   */
  stream(name: string, args?: unknown, options: CallOptions = {}): Observable<ToolEvent> {
    return streamCall((streamed) => this.call(name, args, streamed), options);
  }

  /**
   * Adds a tool, or a provider whose `changes$` is followed. If the provider fails later, its last list
   * stays. Returns the function that removes the tools again.
   */
  register(tools: ToolCallback | ToolCallbackProvider): () => void {
    if (!isProvider(tools) && typeof tools?.execute !== 'function') {
      throw new TypeError(
        'registry.register takes a ToolCallback or a ToolCallbackProvider. See defineTool.',
      );
    }
    const provider = isProvider(tools) ? tools : providerOf([tools]);
    const { log } = this.policy.runtime;
    const registration = {};
    this.announce(this.current().replace(registration, provider.getToolCallbacks()));
    const subscription = followProvider(provider, log, (current) => {
      const skip = (error: unknown): void => log.error(`${messageOf(error)} It is left out.`);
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
    this.policy.runtime.events.complete();
  }

  /**
   * Calls the tool that `access` finds. A caller's view passes its own.
   * @internal
   */
  callThrough(
    access: ToolAccess,
    name: string,
    args?: unknown,
    options: CallOptions = {},
  ): Promise<ToolResult> {
    const found = access.resolve(name, args, options);
    return found && !(found instanceof Promise)
      ? perform(found, args, options)
      : this.callWhenFound(found, access, name, args, options);
  }

  private accessFor(rules: Pick<ToolSupply, 'isAppsOwn'>): ToolAccess {
    const { policy, perUser } = this.host;
    return new ToolAccess({
      ...rules,
      policy,
      perUser,
      all: () => this.getToolCallbacks(),
      get: (name) => this.get(name),
    });
  }

  /** Puts a tool under the app's policy. A registry outside an app keeps the very object that was registered. */
  private adopt(tool: ToolCallback): ToolCallback {
    const { policy } = this;
    if (policy.standalone || bindingOf(tool)?.policy === policy) return tool;
    return callbackOf(bindTool(tool, 'in-process', policy));
  }

  private current(): ToolIndex {
    const { incomplete } = this;
    if (incomplete) {
      const isComplete = this.host.isBuilt();
      this.index.replace(incomplete, incomplete.getToolCallbacks());
      if (isComplete) this.incomplete = undefined;
    }
    return this.index;
  }

  /** The slow path: it waits for the lookup, or for a server that may have the tool. `timeoutMs` covers the wait. */
  private async callWhenFound(
    lookup: ReturnType<ToolAccess['resolve']>,
    access: ToolAccess,
    name: string,
    args: unknown,
    options: CallOptions,
  ): Promise<ToolResult> {
    const startedAt = performance.now();
    const hadPerUser = this.host.perUser?.isUsed;
    let binding = await lookup;
    let error: ToolError | undefined;
    if (!binding && !this.get(name)) {
      error = await this.host.whyMissing(name, options);
      // A server that has the tool may have been added, or have connected, during that wait.
      if (this.get(name)) error = undefined;
      if (!error || this.host.perUser?.isUsed !== hadPerUser)
        binding = await access.resolve(name, args, options);
    }
    if (!binding) {
      error ??= toolNotFound(name);
      const source = this.get(name)?.source;
      this.policy.runtime.events.report(
        { kind: 'tool', name, source, args, caller: options, startedAt },
        error,
      );
      throw markFailedTool(name, error);
    }
    const timeoutMs =
      options.timeoutMs && Math.max(Math.round(options.timeoutMs - (performance.now() - startedAt)), 1);
    return perform(binding, args, timeoutMs ? { ...options, timeoutMs } : options);
  }

  private announce(change: ToolChange | undefined): void {
    if (change) this.changes.next(change);
  }
}

/** The host of a registry that was made with `new`, outside any app. */
function standaloneHost(): RegistryHost {
  return { policy: standalonePolicy(), isBuilt: () => true, whyMissing: toolNotFound };
}
