import type { Implementation, ServerCapabilities } from '@modelcontextprotocol/server';
import { admits, type Binding } from '../call/call-chain.js';
import type { Arrival } from '../call/call-events.js';
import type { Caller, Definition } from '../call/call.types.js';
import { type Policy, visibleTo } from '../call/policy.js';
import type { Runtime } from '../call/runtime.js';
import type { ToolError } from '../call/tool.error.js';
import type { ContentBinding, ContentCatalog } from '../resources/content.catalog.js';
import type { ContentKind } from '../resources/content.operations.js';
import type { RemoteContent } from '../resources/remote-content.js';
import type { GatewayMark } from '../tool/gateway-mark.js';
import type { PerUserTools, SourceFilter } from '../tool/per-user-tools.js';
import type { ToolBinding } from '../tool/tool-binding.js';
import { bindTool } from '../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { matches } from '../tool/tool-filter.js';
import type { ToolCallback } from '../tool/tool.types.js';
import { GatewayCatalog } from './gateway-catalog.js';
import type { McpServingOptions } from './server.options.js';

/** What an app has to serve. */
export interface ServedApp {
  readonly runtime: Runtime;
  readonly policy: Policy;
  readonly options: McpServingOptions;
  readonly info: Implementation;
  readonly openTelemetry: boolean;
  readonly tools: ToolCallbackProvider & { get(name: string): ToolCallback | undefined };
  readonly perUser?: PerUserTools;
  readonly remoteContent?: RemoteContent;
  readonly mark?: GatewayMark;
  content(): ContentCatalog;
}

/** Declared whatever the remote servers have, since they may be down, or differ from user to user. */
const OF_GATEWAY = { resources: { listChanged: true }, prompts: { listChanged: true }, completions: {} };

/** What one endpoint offers to whom. Every list and every lookup goes through here. */
export class EndpointCatalog {
  readonly gateway: GatewayCatalog;
  private listed?: { all: readonly ToolCallback[]; offered: readonly ToolCallback[] };
  private declared?: ServerCapabilities;

  constructor(
    private readonly app: ServedApp,
    private readonly tags?: readonly string[],
  ) {
    this.gateway = new GatewayCatalog(app, tags);
  }

  get capabilities(): ServerCapabilities {
    return this.gateway.isUsed ? { ...OF_GATEWAY, ...this.ownCapabilities } : this.ownCapabilities;
  }

  async instructions(caller: Caller): Promise<string | undefined> {
    return this.gateway.instructions(this.app.options.instructions, caller);
  }

  private get ownCapabilities(): ServerCapabilities {
    const has = (...kinds: ContentKind[]): boolean =>
      kinds.some((kind) =>
        this.app
          .content()
          .all(kind)
          .some(({ operation }) => this.includes(operation.definition)),
      );
    return (this.declared ??= {
      tools: { listChanged: true },
      logging: {},
      ...(has('resource', 'template') && { resources: { subscribe: true, listChanged: true } }),
      ...(has('prompt') && { prompts: { listChanged: true } }),
      ...(has('prompt', 'template') && { completions: {} }),
    });
  }

  /** Where the app hides nothing and has no `perUser` server, this is the same array until a tool changes. */
  async tools(caller: Caller): Promise<readonly ToolCallback[]> {
    const all = this.app.tools.getToolCallbacks();
    if (this.listed?.all !== all) this.listed = { all, offered: all.filter(this.offers) };
    const { perUser, policy } = this.app;
    const offered = perUser?.isUsed
      ? (await perUser.addedTo(all, caller, this.offers)).filter(this.offers)
      : this.listed.offered;
    const visible = await visibleTo(caller, policy, offered, (tool) => this.bindingOf(tool).operation);
    return this.app.mark?.onTools(visible) ?? visible;
  }

  async tool(name: string, caller: Caller): Promise<ToolBinding | undefined> {
    const tool = this.app.tools.get(name) ?? (await this.app.perUser?.find(name, caller, this.offers));
    if (!tool || !this.offers(tool)) return undefined;
    const binding = this.bindingOf(tool);
    return !this.app.policy.shows || (await this.shows(binding, caller)) ? binding : undefined;
  }

  /** Emits the event of a call that was turned away before it began. */
  reportRefusal(name: string, args: unknown, caller: Caller, arrival: Arrival, error: ToolError): void {
    const source = this.app.tools.get(name)?.source;
    this.app.runtime.events.report({ name, source, args, caller, arrival }, error);
  }

  all<Kind extends ContentKind>(kind: Kind, caller: Caller): Promise<readonly ContentBinding<Kind>[]> {
    const offered = this.app
      .content()
      .all(kind)
      .filter(({ operation }) => this.includes(operation.definition));
    return visibleTo(caller, this.app.policy, offered, ({ operation }) => operation);
  }

  async find<Kind extends ContentKind>(
    kind: Kind,
    key: string,
    caller: Caller,
  ): Promise<ContentBinding<Kind> | undefined> {
    const binding = this.app.content().get(kind, key);
    return binding && (await this.shows(binding, caller)) ? binding : undefined;
  }

  /** A list or a completion. It is as visible as its owner, and behind its owner's scopes and guards too. */
  helper<Kind extends 'list' | 'completion'>(kind: Kind, key: string): ContentBinding<Kind> | undefined {
    return this.app.content().get(kind, key);
  }

  async locate(uri: string, caller: Caller): Promise<ReturnType<ContentCatalog['locate']>> {
    const found = this.app.content().locate(uri);
    return found && (await this.shows(found.binding, caller)) ? found : undefined;
  }

  /** Whether the caller could read a resource, and so may hear of its updates. */
  async mayWatch(uri: string, caller: Caller): Promise<boolean> {
    const found = await this.locate(uri, caller);
    return found !== undefined && admits(found.binding, found.variables, caller);
  }

  private readonly offers: SourceFilter = (tool) => tool.expose && matches(tool, { tags: this.tags });

  private includes(definition: Definition): boolean {
    return matches(definition, { tags: this.tags });
  }

  private bindingOf(tool: ToolCallback): ToolBinding {
    return bindTool(tool, 'served', this.app.policy);
  }

  private async shows({ operation }: Binding, caller: Caller): Promise<boolean> {
    return (
      this.includes(operation.definition) && ((await this.app.policy.shows?.(operation, caller)) ?? true)
    );
  }
}
