import type {
  CompleteRequestParams,
  CompleteResult,
  GetPromptResult,
  InputRequiredResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateType,
  ServerCapabilities,
} from '@modelcontextprotocol/server';
import { admits, type Binding } from '../../call/call-chain.js';
import type { Caller } from '../../call/call.types.js';
import type { Operation } from '../../call/operation.js';
import { type Policy, visibleTo } from '../../call/policy.js';
import type { DispatchedRequest } from '../../server/dispatched-request.js';
import type { Endpoint, RawRequest } from '../../server/feature.js';
import { isObject } from '../../support/json.js';
import { quote } from '../../support/text.js';
import { firstAnswer } from '../../support/waiting.js';
import { fitsTags } from '../../tool/tool-filter.js';
import type { ContentKind, ContentOperation, ContentOperations } from './content.operations.js';

export type ContentBinding<Kind extends ContentKind = ContentKind> = Binding<
  Awaited<ReturnType<ContentOperations[Kind]['finish']>>
> & { readonly operation: ContentOperations[Kind] };

/** The app's resources, templates and prompts, with their `@ResourceList` and `@Completion` methods. */
export class ContentCatalog {
  readonly bindings = new Map<string, ContentBinding>();

  constructor(bindings: readonly ContentBinding[]) {
    for (const binding of [...bindings].sort((a, b) => (a.operation.key < b.operation.key ? -1 : 1))) {
      const { kind, key, codeLocation } = binding.operation;
      const duplicate = this.get(kind, key)?.operation;
      if (duplicate)
        throw new Error(
          `${duplicate.codeLocation} and ${codeLocation} both declare the ${kind} ${quote(key)}. Change one.`,
        );
      this.bindings.set(`${kind} ${key}`, binding);
    }
    for (const { operation } of bindings) this.checkOwner(operation);
  }

  get<Kind extends ContentKind>(kind: Kind, key: string): ContentBinding<Kind> | undefined {
    return this.bindings.get(`${kind} ${key}`) as ContentBinding<Kind> | undefined;
  }

  all<Kind extends ContentKind>(kind: Kind): ContentBinding<Kind>[] {
    return [...this.bindings.values()].filter(
      ({ operation }) => operation.kind === kind,
    ) as ContentBinding<Kind>[];
  }

  /** The resource at a URI, with the variables if a template matched. The most specific template wins. */
  locate(uri: string): { binding: ContentBinding<'resource' | 'template'>; variables: object } | undefined {
    const fixed = this.get('resource', uri);
    if (fixed) return { binding: fixed, variables: {} };
    const literalLength = ({ operation }: ContentBinding): number =>
      operation.key.replace(/{[^}]*}/g, '').length;
    for (const binding of this.all('template').sort((a, b) => literalLength(b) - literalLength(a))) {
      const variables = binding.operation.template.match(uri);
      if (variables) return { binding, variables };
    }
    return undefined;
  }

  /** Throws if a `@ResourceList` or a `@Completion` names a template, a prompt or an argument that does not exist. */
  private checkOwner(operation: ContentOperation): void {
    if (operation.kind !== 'completion' && operation.kind !== 'list') return;
    const { kind, key } =
      operation.kind === 'list' ? ({ kind: 'template', key: operation.key } as const) : operation.owner;
    const owner = this.get(kind, key)?.operation;
    if (!owner)
      throw new Error(
        `${operation.codeLocation}: there is no ${kind} ${quote(key)}. Declare it, or correct the option.`,
      );
    if (operation.kind === 'list') return;
    const names =
      owner.kind === 'template'
        ? owner.template.variableNames
        : Object.keys(owner.input.json.properties ?? {});
    if (!names.includes(operation.argument)) {
      throw new Error(
        `${operation.codeLocation}: ${quote(key)} has no argument "${operation.argument}". It has: ${names.join(', ')}.`,
      );
    }
  }
}

/** `undefined` when the source has nothing of that name for the caller. */
export type Found<Result> = Promise<Result | InputRequiredResult | undefined>;

/** Content that another feature adds to one endpoint. That feature has to declare the capabilities for it. */
export interface ContentSource {
  /** Resources that are served like the app's own: all that the caller may see, or the one at a URI. */
  bindings?(caller: Caller, uri?: string): Promise<ContentBinding<'resource'>[]>;
  /** Whether `read` answers for a URI. The app's own templates are then not tried. */
  ownsUri?(uri: string): boolean;
  resources?(request: DispatchedRequest): Promise<Resource[]>;
  templates?(request: DispatchedRequest): Promise<ResourceTemplateType[]>;
  prompts?(request: DispatchedRequest): Promise<Prompt[]>;
  read?(request: DispatchedRequest, uri: string): Found<ReadResourceResult>;
  prompt?(request: DispatchedRequest, name: string, args?: Record<string, string>): Found<GetPromptResult>;
  complete?(request: DispatchedRequest, params: CompleteRequestParams): Promise<CompleteResult | undefined>;
}

/** Which resources and prompts one endpoint offers to whom. */
export class EndpointContent {
  private declared?: ServerCapabilities;

  constructor(
    private readonly catalog: () => ContentCatalog,
    private readonly endpoint: Endpoint,
    private readonly policy: Policy,
    private readonly sources: readonly ContentSource[],
  ) {}

  get capabilities(): ServerCapabilities {
    const has = (...kinds: ContentKind[]): boolean => kinds.some((kind) => this.offered(kind).length > 0);
    return (this.declared ??= {
      ...(has('resource', 'template') && { resources: { subscribe: true, listChanged: true } }),
      ...(has('prompt') && { prompts: { listChanged: true } }),
      ...(has('prompt', 'template') && { completions: {} }),
    });
  }

  get scopes(): string[] {
    return [...this.catalog().bindings.values()].flatMap(({ operation: { definition } }) =>
      fitsTags(definition, this.endpoint.offer) ? definition.scopes : [],
    );
  }

  all<Kind extends ContentKind>(kind: Kind, caller: Caller): Promise<readonly ContentBinding<Kind>[]> {
    return visibleTo(caller, this.policy, this.offered(kind), ({ operation }) => operation);
  }

  async find<Kind extends ContentKind>(
    kind: Kind,
    key: string,
    caller: Caller,
  ): Promise<ContentBinding<Kind> | undefined> {
    const binding = this.catalog().get(kind, key);
    return binding && (await this.endpoint.shows(binding.operation, caller)) ? binding : undefined;
  }

  /** A `@ResourceList` or a `@Completion`. Check first that the caller may see and use its template or prompt. */
  helper<Kind extends 'list' | 'completion'>(kind: Kind, key: string): ContentBinding<Kind> | undefined {
    return this.catalog().get(kind, key);
  }

  async locate(uri: string, caller: Caller): Promise<ReturnType<ContentCatalog['locate']>> {
    const [added] = await this.listOfSources((source) => source.bindings?.(caller, uri));
    if (added) return { binding: added, variables: {} };
    const found = this.catalog().locate(uri);
    return found && (await this.endpoint.shows(found.binding.operation, caller)) ? found : undefined;
  }

  /** Whether the caller could read a resource, and so may hear of its updates. */
  async mayWatch(uri: string, caller: Caller): Promise<boolean> {
    const found = await this.locate(uri, caller);
    return found !== undefined && admits(found.binding, found.variables, caller);
  }

  async operationFor(
    { method, params: { name, uri } }: RawRequest,
    caller: Caller,
  ): Promise<Operation | undefined> {
    if (method === 'resources/read' && typeof uri === 'string')
      return (await this.locate(uri, caller))?.binding.operation;
    if (method === 'prompts/get' && typeof name === 'string')
      return (await this.find('prompt', name, caller))?.operation;
    return undefined;
  }

  /** Whether a request is for the app's own content, whose call runs the interceptors. `undefined` leaves it open. */
  runsInterceptors(request: RawRequest, caller: Caller): boolean | Promise<boolean> | undefined {
    const binding = this.declaredFor(request);
    if (!binding?.runsInterceptors) return undefined;
    return request.method === 'resources/list' || this.endpoint.shows(binding.operation, caller);
  }

  /** The entries of all sources. */
  async listOfSources<Entry>(ask: (source: ContentSource) => Promise<Entry[]> | undefined): Promise<Entry[]> {
    return (await Promise.all(this.sources.map(ask))).flatMap((entries) => entries ?? []);
  }

  /** The answer of the first source that has one. */
  answerOfSources<Answer>(
    ask: (source: ContentSource) => Promise<Answer> | undefined,
  ): Promise<Answer | undefined> {
    return firstAnswer(this.sources, ask);
  }

  private offered<Kind extends ContentKind>(kind: Kind): ContentBinding<Kind>[] {
    return this.catalog()
      .all(kind)
      .filter(({ operation }) => fitsTags(operation.definition, this.endpoint.offer));
  }

  /** The app's own binding that a request would run, whoever sends it. */
  private declaredFor({ method, params: { name, uri, ref } }: RawRequest): Binding | undefined {
    const catalog = this.catalog();
    switch (method) {
      case 'prompts/get':
        return typeof name === 'string' ? catalog.get('prompt', name) : undefined;
      case 'resources/read':
        if (typeof uri !== 'string' || this.sources.some((source) => source.ownsUri?.(uri))) return undefined;
        return catalog.locate(uri)?.binding;
      case 'resources/list':
        return catalog.all('list')[0];
      case 'completion/complete':
        if (!isObject(ref)) return undefined;
        return ref.type === 'ref/prompt'
          ? catalog.get('prompt', ref.name as string)
          : catalog.get('template', ref.uri as string);
      default:
        return undefined;
    }
  }
}
