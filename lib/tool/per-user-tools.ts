import type { Observable } from 'rxjs';
import type { Caller, CallOptions } from '../call/call.types.js';
import type { ToolError } from '../call/tool.error.js';
import type { ToolCallback, ToolDefinition } from './tool.types.js';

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
