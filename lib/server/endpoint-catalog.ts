import type { Implementation, ServerCapabilities } from '@modelcontextprotocol/server';
import { admits } from '../call/call-chain.js';
import type { Caller, Definition } from '../call/call.types.js';
import type { Runtime } from '../call/runtime.js';
import type { ContentBinding, ContentCatalog } from '../resources/content.catalog.js';
import type { ContentKind } from '../resources/content.operations.js';
import { logFailure } from '../support/log.js';
import { bindTool, type ToolBinding } from '../tool/tool-callback.js';
import type { ToolCallbackProvider } from '../tool/tool-callback.provider.js';
import { matches } from '../tool/tool-filter.js';
import type { ToolCallback } from '../tool/tool.types.js';
import type { McpServingOptions } from './server.options.js';

/** What an app has to serve. */
export interface ServedApp {
  readonly runtime: Runtime;
  readonly options: McpServingOptions;
  readonly info: Implementation;
  readonly openTelemetry: boolean;
  readonly tools: ToolCallbackProvider & { get(name: string): ToolCallback | undefined };
  content(): ContentCatalog;
}

/** What one endpoint offers to whom. Every list and every lookup goes through here. */
export class EndpointCatalog {
  private readonly bindings = new WeakMap<ToolCallback, ToolBinding>();
  private listed?: { all: readonly ToolCallback[]; offered: readonly ToolCallback[] };
  private declared?: ServerCapabilities;

  constructor(
    private readonly app: ServedApp,
    private readonly tags?: readonly string[],
  ) {}

  get capabilities(): ServerCapabilities {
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

  /** Without `server.visible`, this is the same array until a tool changes. */
  async tools(caller: Caller): Promise<readonly ToolCallback[]> {
    const all = this.app.tools.getToolCallbacks();
    if (this.listed?.all !== all)
      this.listed = { all, offered: all.filter((tool) => tool.expose && this.includes(tool)) };
    const { offered } = this.listed;
    return this.app.options.visible ? this.keepShown(offered, (tool) => tool, caller) : offered;
  }

  async tool(name: string, caller: Caller): Promise<ToolBinding | undefined> {
    const tool = this.app.tools.get(name);
    if (!tool?.expose || !this.includes(tool)) return undefined;
    if (this.app.options.visible && !(await this.shows(tool, caller))) return undefined;
    let binding = this.bindings.get(tool);
    if (!binding) this.bindings.set(tool, (binding = bindTool(tool, 'served')));
    return binding;
  }

  all<Kind extends ContentKind>(kind: Kind, caller: Caller): Promise<ContentBinding<Kind>[]> {
    return this.keepShown(this.app.content().all(kind), ({ operation }) => operation.definition, caller);
  }

  async find<Kind extends ContentKind>(
    kind: Kind,
    key: string,
    caller: Caller,
  ): Promise<ContentBinding<Kind> | undefined> {
    const binding = this.app.content().get(kind, key);
    return binding && (await this.shows(binding.operation.definition, caller)) ? binding : undefined;
  }

  /** A list or a completion. It is as visible as its owner, and behind its owner's scopes and guards too. */
  helper<Kind extends 'list' | 'completion'>(kind: Kind, key: string): ContentBinding<Kind> | undefined {
    return this.app.content().get(kind, key);
  }

  async locate(uri: string, caller: Caller): Promise<ReturnType<ContentCatalog['locate']>> {
    const found = this.app.content().locate(uri);
    return found && (await this.shows(found.binding.operation.definition, caller)) ? found : undefined;
  }

  /** Whether the caller could read a resource, and so may hear of its updates. */
  async mayWatch(uri: string, caller: Caller): Promise<boolean> {
    const found = await this.locate(uri, caller);
    return found !== undefined && admits(found.binding, found.variables, caller);
  }

  private includes(definition: Definition): boolean {
    return matches(definition, { tags: this.tags });
  }

  private async shows(definition: Definition, caller: Caller): Promise<boolean> {
    const { options, runtime } = this.app;
    try {
      return (
        this.includes(definition) && (!options.visible || Boolean(await options.visible(definition, caller)))
      );
    } catch (error) {
      logFailure(runtime.log, `server.visible failed, so "${definition.name}" is hidden`, error);
      return false;
    }
  }

  private async keepShown<Item>(
    items: readonly Item[],
    definitionOf: (item: Item) => Definition,
    caller: Caller,
  ): Promise<Item[]> {
    const shown = await Promise.all(items.map((item) => this.shows(definitionOf(item), caller)));
    return items.filter((_item, index) => shown[index]);
  }
}
