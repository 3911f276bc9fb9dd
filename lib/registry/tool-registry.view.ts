import { concatMap, filter, merge, type Observable, share } from 'rxjs';
import { withVisibility } from '../call/call-chain.js';
import type { Caller, CallOptions, ToolResult } from '../call/call.types.js';
import type { Policy } from '../call/policy.js';
import type { PerUserTools, ToolAccess } from '../tool/tool-access.js';
import { bindTool, callbackOf } from '../tool/tool-callback.js';
import { changeBetween, ToolCallbackProvider, type ToolChange } from '../tool/tool-callback.provider.js';
import {
  listMatching,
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

/** The registry, as a view uses it. */
interface ViewedRegistry extends Required<ToolCallbackProvider> {
  readonly policy: Policy;
  readonly [SEARCH]: ToolRanking;
  callThrough(access: ToolAccess, name: string, args?: unknown, options?: CallOptions): Promise<ToolResult>;
}

/**
 * The tools that one caller may use, from `registry.for`. Its list is that of the moment when it was made, and
 * stays current while `changes$` has a subscriber. Each call is checked anew.
 */
export class ToolRegistryView extends ToolCallbackProvider {
  declare readonly changes$: Observable<ToolChange>;
  /** The view's callback for each registry tool. An unchanged tool keeps its own, so it is not reported as updated. */
  private callbacks = new Map<ToolCallback, ToolCallback>();
  private tools: readonly ToolCallback[] = [];
  private byName = new Map<string, ToolCallback>();

  private constructor(
    private readonly registry: ViewedRegistry,
    private readonly caller: Caller,
    private readonly access: ToolAccess,
    perUser?: PerUserTools,
  ) {
    super();
    const ownChanges = perUser
      ? [
          perUser.sourcesChanged$,
          perUser.changes$.pipe(filter(({ topic }) => perUser.topicsOf(caller).includes(topic))),
        ]
      : [];
    this.changes$ = merge(registry.changes$, ...ownChanges).pipe(
      concatMap(() => this.refresh()),
      filter((change) => change !== undefined),
      share(),
    );
  }

  /** @internal */
  static async of(
    registry: ViewedRegistry,
    caller: Caller,
    access: ToolAccess,
    perUser?: PerUserTools,
  ): Promise<ToolRegistryView> {
    const view = new ToolRegistryView(registry, caller, access, perUser);
    await view.refresh();
    return view;
  }

  /** @internal */
  get [SEARCH](): ToolRanking {
    return this.registry[SEARCH];
  }

  /** The caller's tools, ordered by name. */
  list(filter: ToolFilter = {}): readonly ToolDefinition[] {
    return listMatching(this.getToolCallbacks(), filter);
  }

  /** Those of the caller's tools that fit a query best, the best first. */
  search(query: string, options?: ToolSearchOptions): Promise<readonly ToolDefinition[]> {
    return this[SEARCH].among(this.getToolCallbacks(), query, options);
  }

  get(name: string): ToolCallback | undefined {
    return this.byName.get(name);
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.tools;
  }

  /** Calls a tool as the view's caller, whoever `options` names. A hidden tool is `TOOL_NOT_FOUND`. */
  call<Name extends string>(
    name: Name | keyof RemoteToolTypes,
    ...rest: ToolCallParameters<Name>
  ): Promise<ToolResultOf<Name>>;
  call(name: string, args?: unknown, options?: CallOptions): Promise<ToolResult> {
    return this.registry.callThrough(this.access, name, args, { ...options, ...this.caller });
  }

  /** Like `call`, with progress. Each subscription makes a call, and unsubscribing cancels it. */
  stream(name: string, args?: unknown, options: CallOptions = {}): Observable<ToolEvent> {
    return streamCall((streamed) => this.call(name, args, streamed), options);
  }

  private async refresh(): Promise<ToolChange | undefined> {
    const shown = await this.access.list(this.caller);
    const before = this.tools;
    const asCaller = (tool: ToolCallback): ToolCallback =>
      callbackOf({ caller: this.caller, ...withVisibility(bindTool(tool, 'served', this.registry.policy)) });
    this.callbacks = new Map(shown.map((tool) => [tool, this.callbacks.get(tool) ?? asCaller(tool)]));
    this.byName = new Map([...this.callbacks.values()].map((tool) => [tool.name, tool]));
    this.tools = Object.freeze([...this.byName.values()]);
    return changeBetween(before, this.tools);
  }
}
