import type { Observable } from 'rxjs';
import { alreadyCounted } from '../call/call-chain.js';
import type { Caller, CallOptions } from '../call/call.types.js';
import { callerIn, FOR_CALLER, namesCaller } from '../call/caller.js';
import type { Policy } from '../call/policy.js';
import type { ToolError } from '../call/tool.error.js';
import { mapInTurns } from '../support/event-loop.js';
import { bindingOf, refusing, type ToolBinding } from './tool-binding.js';
import { bindTool, useFor } from './tool-callback.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

/** Where a `ToolAccess` gets its tools. An endpoint, a caller's view, a bridge and the registry each have their own. */
export interface ToolSupply {
  /** The policy that the tools are called under. Default: each tool keeps its own. */
  readonly policy?: Policy;
  readonly perUser?: PerUserTools;
  /** Which tools are offered here. Default: all. */
  readonly offers?: SourceFilter;
  /** For the app's own code: nothing is hidden, and a remote tool is guarded only if a call names a caller. */
  readonly isAppsOwn?: boolean;
  /** The tools that all callers share, offered or not. */
  all(): readonly ToolCallback[];
  /** One of `all()`, by name. */
  get(name: string): ToolCallback | undefined;
}

type Resolved = ToolBinding | undefined;

/** Lists a caller's tools, and finds one by name. Every way to reach a tool uses this, so all have the same rules. */
export class ToolAccess {
  private known?: { all: readonly ToolCallback[]; offered: readonly ToolCallback[] };

  constructor(private readonly supply: ToolSupply) {}

  /** The shared tools that are offered, before any is hidden from a caller. It is the same array until a tool changes. */
  get offered(): readonly ToolCallback[] {
    const { offers } = this.supply;
    const all = this.supply.all();
    if (this.known?.all !== all)
      this.known = { all, offered: offers ? Object.freeze(all.filter(offers)) : all };
    return this.known.offered;
  }

  /** The tools that a caller may see, its `perUser` tools included. */
  async list(given: Caller): Promise<readonly ToolCallback[]> {
    const { policy, perUser, offers } = this.supply;
    const caller = this.callerOf(given);
    // Pass all shared tools: even one that is not offered here hides a user's own tool of the same name.
    const all = perUser?.isUsed ? await perUser.addedTo(this.supply.all(), caller, offers) : undefined;
    const tools = all?.filter((tool) => offers?.(tool) ?? true) ?? this.offered;
    if (policy && !policy.shows) return tools;
    const shown = await Promise.all(await mapInTurns(tools, (tool) => this.shows(tool, caller)));
    return tools.filter((_tool, index) => shown[index]);
  }

  /** A synchronous `list`. It has only shared tools, and keeps those whose visibility rule returns a promise. */
  listAtOnce(given: Caller): readonly ToolCallback[] {
    const caller = this.callerOf(given);
    return this.offered.filter((tool) => this.shows(tool, caller) !== false);
  }

  /** The shared tool that is offered under a name, for use before the caller is known. It does not check visibility. */
  shared(name: string): ToolBinding | undefined {
    const { policy, offers } = this.supply;
    const tool = this.supply.get(name);
    return tool && offers?.(tool) !== false ? bindTool(tool, 'served', policy) : undefined;
  }

  /** The binding of the caller's tool of this name, if any. For speed, it returns a promise only if it has to wait. */
  resolve(name: string, args: unknown, options: LookupOptions): Resolved | Promise<Resolved> {
    const { perUser, offers } = this.supply;
    const shared = this.supply.get(name);
    if (shared || !perUser?.isUsed) return this.bind(shared, options);
    return perUser.find(name, args, { ...options, ...this.callerOf(options) }, offers).then(async (own) => {
      const binding = await this.bind(own?.tool, options);
      if (binding && own?.refusal) return refusing(binding, own.refusal);
      return binding && own?.isCounted ? alreadyCounted(binding) : binding;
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

  /** Whether a caller may see a tool. One from a caller's view always passes, as it checks that itself on each call. */
  private shows(tool: ToolCallback, caller: Caller): boolean | Promise<boolean> {
    const { policy, isAppsOwn } = this.supply;
    // A callback written by hand has no visibility rule, and binding it just to ask would compile its schema.
    const binding = policy ? bindTool(tool, 'in-process', policy) : bindingOf(tool);
    if (isAppsOwn || !binding || binding.caller) return true;
    return binding.policy.shows?.(binding.operation, caller) ?? true;
  }

  private callerOf(given: Caller): Caller {
    const isNamed = !this.supply.isAppsOwn || namesCaller(given);
    return { ...callerIn(given), ...(isNamed && { [FOR_CALLER]: true }) };
  }
}

/** Chooses servers by the fields that all of a server's tools share. No connection is made to a server that it rejects. */
export type SourceFilter = (source: Pick<ToolDefinition, 'source' | 'tags' | 'expose'>) => boolean;

/** The tools of `perUser` servers. They differ from caller to caller, so the registry's shared index cannot hold them. */
export interface PerUserTools {
  /** Whether there is any source of such tools. */
  readonly isUsed: boolean;
  /** Emits the topic of a user whose tools have changed. A topic is a hash, so it is safe to send to other replicas. */
  readonly changes$: Observable<{ topic: string; isExposed: boolean }>;
  /** Emits when a source comes or goes, which changes every caller's topics. */
  readonly sourcesChanged$: Observable<void>;
  /** The OAuth scopes that the entries of these servers require. */
  readonly scopes: readonly string[];
  /** The topics under which `changes$` announces changes to this caller's tools. */
  topicsOf(caller: Caller): string[];
  /** `shared` plus the caller's own tools, ordered by name. A server that fails or refuses the caller is left out. */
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
  /** The request answers an elicitation of an earlier call, perhaps on another replica, so it is not counted again. */
  readonly isAnswer?: boolean;
}

export interface UsersTool {
  /** If the caller's tools could not be listed, this is a placeholder whose call fails with the reason. */
  readonly tool: ToolCallback;
  /** The lookup has asked the guards, so a rate limit has counted the call already. */
  readonly isCounted?: boolean;
  /** Set if the guards refused the caller during the lookup. */
  readonly refusal?: ToolError;
}
