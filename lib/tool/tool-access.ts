import type { Observable } from 'rxjs';
import { afterFirstCheck } from '../call/call-chain.js';
import type { Caller, CallOptions } from '../call/call.types.js';
import { callerIn, FOR_CALLER, namesCaller } from '../call/caller.js';
import type { Policy } from '../call/policy.js';
import type { ToolError } from '../call/tool.error.js';
import { mapInTurns } from '../support/event-loop.js';
import { bindingOf, refusing, type ToolBinding } from './tool-binding.js';
import { bindTool, useFor } from './tool-callback.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

/** The tools behind one way out of the app: an endpoint, a view, a bridge or the registry itself. */
export interface ToolSupply {
  /** Default: each tool stays under the policy that it has. */
  readonly policy?: Policy;
  readonly perUser?: PerUserTools;
  /** Default: every tool is offered. */
  readonly offers?: SourceFilter;
  /** The app's own code uses it. Nothing is hidden, and a remote tool is guarded only for a call that names a caller. */
  readonly isAppsOwn?: boolean;
  /** The tools that all callers share, offered or not. */
  all(): readonly ToolCallback[];
  get(name: string): ToolCallback | undefined;
}

type Resolved = ToolBinding | undefined;

/** Which tools a caller has, and what a name means for it. Every way to a tool asks here, so all have the same rules. */
export class ToolAccess {
  private known?: { all: readonly ToolCallback[]; offered: readonly ToolCallback[] };

  constructor(private readonly supply: ToolSupply) {}

  /** The shared tools that are offered, whoever may see them. It is the same array until one changes. */
  get offered(): readonly ToolCallback[] {
    const { offers } = this.supply;
    const all = this.supply.all();
    if (this.known?.all !== all)
      this.known = { all, offered: offers ? Object.freeze(all.filter(offers)) : all };
    return this.known.offered;
  }

  async list(given: Caller): Promise<readonly ToolCallback[]> {
    const { policy, perUser, offers } = this.supply;
    const caller = this.callerOf(given);
    // All shared tools, since one that is not offered still keeps its name from a user's own.
    const all = perUser?.isUsed ? await perUser.addedTo(this.supply.all(), caller, offers) : undefined;
    const tools = all?.filter((tool) => offers?.(tool) ?? true) ?? this.offered;
    if (policy && !policy.shows) return tools;
    const shown = await Promise.all(await mapInTurns(tools, (tool) => this.shows(tool, caller)));
    return tools.filter((_tool, index) => shown[index]);
  }

  /** For a list that cannot wait. It has the shared tools, less those that are hidden by a rule which answers at once. */
  listAtOnce(given: Caller): readonly ToolCallback[] {
    const caller = this.callerOf(given);
    return this.offered.filter((tool) => this.shows(tool, caller) !== false);
  }

  /** The shared tool that is offered under a name, before any caller is known. It may yet be hidden from one. */
  shared(name: string): ToolBinding | undefined {
    const { policy, offers } = this.supply;
    const tool = this.supply.get(name);
    return tool && offers?.(tool) !== false ? bindTool(tool, 'served', policy) : undefined;
  }

  /** `undefined` if the caller has no such tool. It gives a promise only if there is something to wait for. */
  resolve(name: string, args: unknown, options: LookupOptions): Resolved | Promise<Resolved> {
    const { perUser, offers } = this.supply;
    const shared = this.supply.get(name);
    if (shared || !perUser?.isUsed) return this.bind(shared, options);
    return perUser.find(name, args, { ...options, ...this.callerOf(options) }, offers).then(async (own) => {
      const binding = await this.bind(own?.tool, options);
      if (binding && own?.refusal) return refusing(binding, own.refusal);
      return binding && own?.isCounted ? afterFirstCheck(binding) : binding;
    });
  }

  private bind(tool: ToolCallback | undefined, options: CallOptions): Resolved | Promise<Resolved> {
    const { policy, offers, isAppsOwn } = this.supply;
    if (!tool || offers?.(tool) === false) return undefined;
    const binding = bindTool(tool, isAppsOwn ? useFor(options) : 'served', policy);
    if (isAppsOwn || !binding.policy.shows) return binding;
    return Promise.resolve(this.shows(tool, callerIn(options))).then((isShown) =>
      isShown ? binding : undefined,
    );
  }

  /** A tool of a caller's view has been chosen for that caller, and asks again itself at each call. */
  private shows(tool: ToolCallback, caller: Caller): boolean | Promise<boolean> {
    const { policy, isAppsOwn } = this.supply;
    // A callback written by hand belongs to no app, and to bind it would compile its schema.
    const binding = policy ? bindTool(tool, 'in-process', policy) : bindingOf(tool);
    if (isAppsOwn || !binding || binding.caller) return true;
    return binding.policy.shows?.(binding.operation, caller) ?? true;
  }

  private callerOf(given: Caller): Caller {
    const isNamed = !this.supply.isAppsOwn || namesCaller(given);
    return { ...callerIn(given), ...(isNamed && { [FOR_CALLER]: true }) };
  }
}

/** Chooses among servers, by what all of a server's tools have in common. The others are not connected to. */
export type SourceFilter = (source: Pick<ToolDefinition, 'source' | 'tags' | 'expose'>) => boolean;

/** The tools that differ from caller to caller, which no shared index can hold. */
export interface PerUserTools {
  /** Whether there is any source of such tools. */
  readonly isUsed: boolean;
  /** Emits the topic of a user whose tools have changed. A topic is a hash, and may leave the process. */
  readonly changes$: Observable<{ topic: string; isExposed: boolean }>;
  /** Emits when a source comes or goes, which changes every caller's topics. */
  readonly sourcesChanged$: Observable<void>;
  /** The scopes that the sources' entries ask for. */
  readonly scopes: readonly string[];
  topicsOf(caller: Caller): string[];
  /** `shared` and the caller's own tools, ordered by name. A source that fails, or refuses the caller, costs only its own tools. */
  addedTo(
    shared: readonly ToolCallback[],
    caller: Caller,
    filter?: SourceFilter,
  ): Promise<readonly ToolCallback[]>;
  find(
    name: string,
    args: unknown,
    options: LookupOptions,
    filter?: SourceFilter,
  ): Promise<UsersTool | undefined>;
}

export interface LookupOptions extends CallOptions {
  /** The request brings the answer for a call that has begun, perhaps on another replica. */
  readonly isAnswer?: boolean;
}

export interface UsersTool {
  /** If the caller's tools cannot be had, it is a stand-in whose call fails with the reason. */
  readonly tool: ToolCallback;
  /** The guards have been asked on the way to it, and a rate limit has counted the call. */
  readonly isCounted?: boolean;
  /** Their refusal. */
  readonly refusal?: ToolError;
}
