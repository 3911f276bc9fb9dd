import { bind } from '../../call/call-chain.js';
import type { Policy } from '../../call/policy.js';
import type { Endpoint, EndpointFeature, Feature } from '../../server/feature.js';
import type { FeatureApp, FeatureDefinition } from '../feature-definition.js';
import { type ContentBinding, ContentCatalog } from './content.catalog.js';
import { serveCompletions, servePrompts, serveResources } from './content.handlers.js';
import type { ContentOperation } from './content.operations.js';
import { type ContentSource, EndpointContent } from './endpoint-content.js';

/** Serves resources, prompts and completions: those that the app's classes declare, and those that other features add. */
export const feature: FeatureDefinition = {
  create: ({ policy, explorer }) => new Content(policy, () => explorer.otherBindings() as ContentBinding[]),
};

/** An app's resources and prompts. */
export class Content implements Feature {
  private readonly added: ContentBinding[] = [];
  private readonly sources = new WeakMap<Endpoint, ContentSource[]>();
  private known?: ContentCatalog;

  constructor(
    private readonly policy: Policy,
    private readonly declared: () => readonly ContentBinding[] = () => [],
  ) {}

  /** The one among an app's features. */
  static of({ features }: Pick<FeatureApp, 'features'>): Content {
    return features.find((one) => one instanceof Content) as Content;
  }

  get catalog(): ContentCatalog {
    return (this.known ??= new ContentCatalog([...this.declared(), ...this.added]));
  }

  /** Adds resources that no class declares. Call it before the app starts. */
  add(operations: readonly ContentOperation[]): void {
    for (const operation of operations)
      this.added.push(bind(operation, this.policy, 'served') as ContentBinding);
  }

  /** Adds content that changes while the app runs. Call it in the `serve` of a later feature. */
  addSource(endpoint: Endpoint, source: ContentSource): void {
    this.sources.get(endpoint)?.push(source);
  }

  serve(endpoint: Endpoint): EndpointFeature {
    const sources: ContentSource[] = [];
    this.sources.set(endpoint, sources);
    const content = new EndpointContent(() => this.catalog, endpoint, this.policy, sources);
    return {
      capabilities: () => content.capabilities,
      register(server, source) {
        const { resources, prompts, completions } = endpoint.capabilities;
        if (resources) serveResources(server, source, content);
        if (prompts) servePrompts(server, source, content);
        if (completions) serveCompletions(server, source, content);
      },
      operationFor: (request, caller) => content.operationFor(request, caller),
      scopes: () => content.scopes,
      skipsInterceptors: (request, caller) => content.runsInterceptors(request, caller),
      mayWatch: (uri, caller) => content.mayWatch(uri, caller),
    };
  }

  /** Building the catalog is what finds a wrong declaration. */
  start(): void {
    void this.catalog;
  }
}
