import type { ServerCapabilities } from '@modelcontextprotocol/server';
import { SKILLS_EXTENSION_ID } from '@modelcontextprotocol/server/ext/skills';
import { admits, type Binding } from '../call/call-chain.js';
import type { Arrival } from '../call/call-events.js';
import type { Caller, Definition } from '../call/call.types.js';
import { visibleTo } from '../call/policy.js';
import type { ToolError } from '../call/tool.error.js';
import type { ContentBinding, ContentCatalog } from '../resources/content.catalog.js';
import type { ContentKind } from '../resources/content.operations.js';
import { SearchTools } from '../search/search-tools.js';
import { searchOf } from '../search/tool-search.js';
import { ToolAccess } from '../tool/tool-access.js';
import type { ToolBinding, ToolTarget } from '../tool/tool-binding.js';
import { bindTool } from '../tool/tool-callback.js';
import { fitsTags, type TagChoice } from '../tool/tool-filter.js';
import { calledByPages } from '../tool/tool-ui.js';
import type { ToolCallback } from '../tool/tool.types.js';
import { GatewayCatalog } from './gateway-catalog.js';
import { PageCatalog } from './page-catalog.js';
import type { Offer, ServedApp } from './served-app.js';
import { TaskTools } from './tasks/task-tools.js';

/** Declared whatever the remote servers have, since they may be down, or differ from user to user. */
const OF_GATEWAY = { resources: { listChanged: true }, prompts: { listChanged: true }, completions: {} };
const OF_PAGES = { resources: { listChanged: true } };
const OF_SKILLS = {
  resources: { listChanged: true },
  extensions: { [SKILLS_EXTENSION_ID]: { directoryRead: true } },
};

/** What one endpoint offers to whom. Every list and every lookup goes through here. */
export class EndpointCatalog {
  readonly gateway: GatewayCatalog;
  readonly pages: PageCatalog;
  private readonly access: ToolAccess;
  /** What has been looked up for each request, which may ask more than once on its way. */
  private readonly lookups = new WeakMap<object, Map<unknown, Promise<unknown>>>();
  private declared?: ServerCapabilities;
  private readonly taskTools?: TaskTools;
  private readonly searchTools?: SearchTools;

  constructor(
    private readonly app: ServedApp,
    private readonly offer: Offer & TagChoice,
  ) {
    const { policy, perUser, tools } = app;
    const { search } = offer;
    this.access = new ToolAccess({
      policy,
      perUser,
      offers: (tool) => tool.expose && this.includes(tool),
      all: () => tools.getToolCallbacks(),
      get: (name) => tools.get(name),
    });
    this.gateway = new GatewayCatalog(app, offer);
    this.pages = new PageCatalog(policy, () => this.access.offered);
    this.taskTools = app.tasks && new TaskTools(app.tasks);
    if (!search) return;
    this.searchTools = new SearchTools(search, {
      policy: app.policy,
      search: searchOf(app.tools),
      tools: (caller) => this.tools(caller),
      find: (name, args, caller) => this.tool(name, args, caller),
      sourceOf: (name) => app.tools.get(name)?.source,
    });
  }

  get capabilities(): ServerCapabilities {
    return {
      ...(this.pages.isUsed && OF_PAGES),
      ...(this.gateway.isUsed && OF_GATEWAY),
      ...this.ownCapabilities,
    };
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
      ...(this.app.skills && OF_SKILLS),
      ...(has('resource', 'template') && { resources: { subscribe: true, listChanged: true } }),
      ...(has('prompt') && { prompts: { listChanged: true } }),
      ...(has('prompt', 'template') && { completions: {} }),
    });
  }

  /** Where the app hides nothing and has no `perUser` server, this is the same array until a tool changes. */
  async toolList(caller: Caller): Promise<readonly ToolCallback[]> {
    const tools = await this.tools(caller);
    const own = this.searchTools?.listed(tools) ?? tools;
    const listed = this.taskTools?.beside(own, tools) ?? own;
    return this.app.mark?.onTools(listed) ?? listed;
  }

  /** The call that a `tools/call` request stands for. */
  async target(name: string, args: unknown, caller: Caller): Promise<ToolTarget | undefined> {
    const searched = this.searchTools && (await this.searchTools.targetOf(name, args, caller));
    if (searched) return searched;
    const binding = await this.tool(name, args, caller);
    if (binding) return { binding, args };
    const meant = this.gateway.isUsed ? calledByPages(name, await this.tools(caller)) : undefined;
    return meant && { binding: bindTool(meant, 'served', this.app.policy), args };
  }

  /** The app's tools that the caller may use here, whether they are listed or have to be searched for. */
  tools(caller: Caller): Promise<readonly ToolCallback[]> {
    return this.access.list(caller);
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
    return binding ?? this.taskTools?.bindingOf(name);
  }

  /** The shared tool that a call is for, as far as that can be told at once. It may yet be hidden from the caller. */
  sharedTool(called: string, args: unknown): ToolBinding | undefined {
    const name = this.searchTools ? this.searchTools.nameMeantBy(called, args) : called;
    if (typeof name !== 'string') return undefined;
    const tool = this.app.tools.get(name);
    return tool?.expose && this.includes(tool)
      ? bindTool(tool, 'served', this.app.policy)
      : this.taskTools?.bindingOf(name);
  }

  /** Whether something exists here for a caller. The request's own lookup then has the same answer. */
  has(binding: Binding, caller: Caller): boolean | Promise<boolean> {
    const { kind, definition } = binding.operation;
    if (!this.app.policy.shows) return kind === 'tool' || this.includes(definition);
    return kind === 'tool'
      ? this.tool(definition.name, {}, caller).then(Boolean)
      : this.shows(binding, caller);
  }

  /** The scopes that anything here needs, whoever may see it. */
  get scopes(): Set<string> {
    const content = [...this.app.content().bindings.values()].map(({ operation }) => operation.definition);
    const offered = [...this.access.offered, ...content.filter((definition) => this.includes(definition))];
    return new Set([...offered.flatMap(({ scopes }) => scopes), ...(this.app.perUser?.scopes ?? [])]);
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
    const [page] = await this.pages.visibleTo(caller, uri);
    if (page) return { binding: page, variables: {} };
    const found = this.app.content().locate(uri);
    return found && (await this.shows(found.binding, caller)) ? found : undefined;
  }

  /** Whether the caller could read a resource, and so may hear of its updates. */
  async mayWatch(uri: string, caller: Caller): Promise<boolean> {
    const found = await this.locate(uri, caller);
    return found !== undefined && admits(found.binding, found.variables, caller);
  }

  private includes(item: Pick<Definition, 'tags'>): boolean {
    return fitsTags(item, this.offer);
  }

  private async shows({ operation }: Binding, caller: Caller): Promise<boolean> {
    const { shows } = this.app.policy;
    if (!this.includes(operation.definition)) return false;
    return !shows || this.once(caller, operation, () => shows(operation, caller));
  }

  private once<Found>(caller: Caller, key: unknown, lookUp: () => Found | Promise<Found>): Promise<Found> {
    const request = (caller.request ?? caller) as object;
    const known = this.lookups.get(request) ?? new Map<unknown, Promise<unknown>>();
    if (!known.has(key)) this.lookups.set(request, known.set(key, Promise.resolve(lookUp())));
    return known.get(key) as Promise<Found>;
  }
}

function bringsAnswer({ request }: Caller): boolean {
  return request?.body?.params?.requestState !== undefined;
}
