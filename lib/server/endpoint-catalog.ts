import type { CallToolResult, Implementation, ServerCapabilities } from '@modelcontextprotocol/server';
import type { Caller } from '../call/call.types.js';
import type { Operation } from '../call/operation.js';
import type { Policy } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import { cached } from '../support/collections.js';
import { firstAnswer } from '../support/waiting.js';
import { type PerUserTools, ToolAccess } from '../tool/tool-access.js';
import type { ToolBinding, ToolTarget } from '../tool/tool-binding.js';
import { bindTool } from '../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { fitsTags, type TagChoice } from '../tool/tool-filter.js';
import type { ToolCallback, ToolDefinition } from '../tool/tool.types.js';
import type { RequestSource } from './dispatched-request.js';
import type { Endpoint, EndpointFeature, Feature, Offer, RawRequest } from './feature.js';
import type { Peer } from './peer.js';
import type { McpServingOptions } from './server.options.js';

/** The parts of an app that the server needs. */
export interface ServedApp {
  readonly runtime: Runtime;
  readonly policy: Policy;
  readonly options: McpServingOptions;
  readonly info: Implementation;
  readonly openTelemetry: boolean;
  readonly tools: ToolCallbackProvider & { get(name: string): ToolCallback | undefined };
  readonly perUser?: PerUserTools;
  readonly features: readonly Feature[];
}

/** A source of requests, with the endpoint that they are for. */
export interface Connection extends RequestSource {
  readonly catalog: EndpointCatalog;
}

/** What one endpoint offers to whom: the app's tools, and what the features add. Every list and lookup goes through here. */
export class EndpointCatalog implements Endpoint {
  readonly features: readonly EndpointFeature[];
  /** Those that may change a tool's entry in `tools/list`. */
  readonly listers: readonly Pick<Feature, 'listedAs'>[];
  private readonly redirecting: readonly EndpointFeature[];
  private readonly wrapping: readonly EndpointFeature[];
  private readonly access: ToolAccess;
  /** Each request's lookups, so that `server.visible` runs once although several steps ask for the same tool. */
  private readonly lookups = new WeakMap<object, Map<unknown, Promise<unknown>>>();

  constructor(
    private readonly app: ServedApp,
    readonly offer: Offer & TagChoice,
  ) {
    const { policy, perUser, tools } = app;
    this.access = new ToolAccess({
      policy,
      perUser,
      offers: (tool) => tool.expose && fitsTags(tool, offer),
      all: () => tools.getToolCallbacks(),
      get: (name) => tools.get(name),
    });
    this.features = app.features.flatMap((feature) => feature.serve?.(this) ?? []);
    this.redirecting = this.features.filter(({ redirect }) => redirect);
    this.wrapping = this.features.filter(({ wrap }) => wrap);
    this.listers = [...app.features, ...this.features];
  }

  get capabilities(): ServerCapabilities {
    const all: Record<string, object> = { tools: { listChanged: true }, logging: {} };
    for (const feature of this.features)
      for (const [name, added] of Object.entries(feature.capabilities?.() ?? {}))
        all[name] = { ...all[name], ...added };
    return all;
  }

  async instructions(caller: Caller): Promise<string | undefined> {
    const added = await Promise.all(this.features.map((feature) => feature.instructions?.(caller)));
    return [this.app.options.instructions, ...added.flat()].filter(Boolean).join('\n\n---\n\n') || undefined;
  }

  /** The scopes that anything here needs, whoever may see it. */
  get scopes(): Set<string> {
    return new Set([
      ...this.offeredTools.flatMap(({ scopes }) => scopes),
      ...(this.app.perUser?.scopes ?? []),
      ...this.features.flatMap((feature) => feature.scopes?.() ?? []),
    ]);
  }

  get offeredTools(): readonly ToolCallback[] {
    return this.access.offered;
  }

  tools(caller: Caller): Promise<readonly ToolCallback[]> {
    return this.access.list(caller);
  }

  /** Unless the app hides tools or has a `perUser` server, this is the same array until a tool changes. */
  async toolList(caller: Caller): Promise<readonly ToolCallback[]> {
    const usable = await this.tools(caller);
    return this.features.reduce((listed, feature) => feature.listTools?.(listed, usable) ?? listed, usable);
  }

  /** The tool and the arguments that a `tools/call` request leads to, after any feature's redirect. */
  target(name: string, args: unknown, caller: Caller): Promise<ToolTarget | undefined> {
    const finding = this.find(name, args, caller);
    if (this.wrapping.length === 0) return finding;
    const wrapped = (binding: ToolBinding): ToolBinding =>
      this.wrapping.reduce((inner, feature) => feature.wrap?.(inner) ?? inner, binding);
    return finding.then((target) => target && { ...target, binding: wrapped(target.binding) });
  }

  private async find(name: string, args: unknown, caller: Caller): Promise<ToolTarget | undefined> {
    for (const feature of this.redirecting) {
      const target = await feature.redirect?.(name, args, caller);
      if (target) return target;
    }
    const binding = await this.tool(name, args, caller);
    if (binding) return { binding, args };
    const aliased = await firstAnswer(this.features, (feature) => feature.aliasedTool?.(name, caller));
    return aliased && { binding: bindTool(aliased, 'served', this.app.policy), args };
  }

  async tool(name: string, args: unknown, caller: Caller): Promise<ToolBinding | undefined> {
    const { policy, perUser } = this.app;
    const resolve = (): ReturnType<ToolAccess['resolve']> =>
      this.access.resolve(
        name,
        args,
        perUser?.isUsed ? { ...caller, isAnswer: bringsAnswer(caller) } : caller,
      );
    const binding = await (policy.shows || perUser?.isUsed ? this.once(caller, name, resolve) : resolve());
    return binding ?? this.featureTool(name);
  }

  /** What a client gets for an outcome that a feature's step has given in place of a tool result. */
  featureAnswer(outcome: object, tool: ToolDefinition, peer: Peer): CallToolResult | undefined {
    return this.features.map((feature) => feature.answer?.(outcome, tool, peer)).find(Boolean);
  }

  /** The operation that a request is for. For a tool, it also gives the arguments that the tool would get. */
  async operationFor(
    request: RawRequest,
    caller: Caller,
  ): Promise<{ operation?: Operation; args?: unknown }> {
    const { name, arguments: args } = request.params;
    if (request.method !== 'tools/call' || typeof name !== 'string')
      return {
        operation: await firstAnswer(this.features, (feature) => feature.operationFor?.(request, caller)),
      };
    const target = await this.target(name, args, caller);
    return { operation: target?.binding.operation, args: target?.args };
  }

  /**
   * Whether the global interceptors must skip the endpoint's route for a request, because its operation runs them
   * itself. An operation that is hidden from the caller is treated as unknown. Otherwise a header that an interceptor
   * sets would reveal that it exists.
   */
  skipsInterceptors(request: RawRequest, caller: Caller): boolean | Promise<boolean> {
    for (const feature of this.features) {
      const verdict = feature.skipsInterceptors?.(request, caller);
      if (verdict !== undefined) return verdict;
    }
    return request.method === 'tools/call' && this.toolRunsInterceptors(request.params.name, caller);
  }

  toolRunsInterceptors(name: unknown, caller: Caller): boolean | Promise<boolean> {
    if (typeof name !== 'string' || !(this.access.shared(name) ?? this.featureTool(name))?.runsInterceptors)
      return false;
    return !this.app.policy.shows || this.tool(name, {}, caller).then(Boolean);
  }

  async mayWatch(uri: string, caller: Caller): Promise<boolean> {
    return (await firstAnswer(this.features, (feature) => feature.mayWatch?.(uri, caller))) ?? false;
  }

  shows(operation: Operation, caller: Caller): boolean | Promise<boolean> {
    const { shows } = this.app.policy;
    if (!fitsTags(operation.definition, this.offer)) return false;
    return !shows || this.once(caller, operation, () => shows(operation, caller));
  }

  private featureTool(name: string): ToolBinding | undefined {
    return this.features.map((feature) => feature.ownTool?.(name)).find(Boolean);
  }

  private once<Found>(caller: Caller, key: unknown, lookUp: () => Found | Promise<Found>): Promise<Found> {
    const request = (caller.request ?? caller) as object;
    const known = cached(this.lookups, request, () => new Map<unknown, Promise<unknown>>());
    return cached(known, key, () => Promise.resolve(lookUp())) as Promise<Found>;
  }
}

/** Whether a request repeats an earlier one, with the answer to an elicitation. */
function bringsAnswer({ request }: Caller): boolean {
  return request?.body?.params?.requestState !== undefined;
}
