import {
  type CompleteRequestParams,
  type CompleteResult,
  type GetPromptResult,
  type InputRequiredResult,
  isInputRequiredResult,
  type Prompt,
  type ReadResourceResult,
  type Resource,
  type ResourceTemplateType,
} from '@modelcontextprotocol/server';
import { admits } from '../../call/call-chain.js';
import { blockThroughGateway, gatewayUri, ownUri, withGatewayUri } from '../../resources/gateway-uris.js';
import type { ContentSource, RemoteAnswers } from '../../resources/remote-content.js';
import type { GatewayCatalog } from '../gateway-catalog.js';
import { outcomeOf } from './content-outcome.js';
import type { DispatchedRequest } from './dispatched-request.js';

type List = 'listResources' | 'listResourceTemplates' | 'listPrompts';

/** `undefined` when no server that the caller may see has what was asked for. */
type Found<Result> = Promise<Result | InputRequiredResult | undefined>;

/** Answers a client's request from remote servers, and translates between their URIs and names and the gateway's. */
export class GatewayRequest {
  constructor(
    private readonly catalog: GatewayCatalog,
    private readonly request: DispatchedRequest,
  ) {}

  resources(): Promise<Resource[]> {
    return this.joined('listResources', ({ name }, entry) => withGatewayUri(name, entry));
  }

  templates(): Promise<ResourceTemplateType[]> {
    return this.joined('listResourceTemplates', ({ name }, entry) => ({
      ...entry,
      uriTemplate: gatewayUri(name, entry.uriTemplate),
    }));
  }

  prompts(): Promise<Prompt[]> {
    return this.joined('listPrompts', ({ namePrefix }, entry) => ({
      ...entry,
      name: namePrefix + entry.name,
    }));
  }

  async read(uri: string): Found<ReadResourceResult> {
    const source = await this.sourceOfUri(uri);
    if (!source) return undefined;
    const params = { uri: ownUri(source.name, uri) };
    const result = await outcomeOf(this.request, source.served('readResource'), params);
    if (isInputRequiredResult(result)) return result;
    return { contents: result.contents.map((item) => withGatewayUri(source.name, item)) };
  }

  async prompt(name: string, args?: Record<string, string>): Found<GetPromptResult> {
    const source = await this.sourceOfPrompt(name);
    if (!source) return undefined;
    const params = { name: name.slice(source.namePrefix.length), arguments: args };
    const result = await outcomeOf(this.request, source.served('getPrompt'), params);
    if (isInputRequiredResult(result)) return result;
    const messages = result.messages.map(({ role, content }) => ({
      role,
      content: blockThroughGateway(source.name, content),
    }));
    return { ...result, messages };
  }

  /** A completion is as visible as its prompt or template, and behind the same scopes and guards. */
  async complete({ ref, argument, context }: CompleteRequestParams): Promise<CompleteResult | undefined> {
    const isPrompt = ref.type === 'ref/prompt';
    const source = await (isPrompt ? this.sourceOfPrompt(ref.name) : this.sourceOfUri(ref.uri));
    if (!source) return undefined;
    const own = isPrompt
      ? { name: ref.name.slice(source.namePrefix.length) }
      : { uri: ownUri(source.name, ref.uri) };
    const none = { completion: { values: [] } };
    if (!(await admits(source.served(isPrompt ? 'getPrompt' : 'readResource'), own, this.request.caller)))
      return none;
    const params = { ref: { type: ref.type, ...own }, argument, context };
    const result = await outcomeOf(this.request, source.served('complete'), params);
    return isInputRequiredResult(result) ? none : result;
  }

  private async sourceOfUri(uri: string): Promise<ContentSource | undefined> {
    const isOwner = ({ name }: ContentSource): boolean => ownUri(name, uri) !== undefined;
    return (await this.catalog.sourcesFor('readResource', this.request.caller, isOwner))[0];
  }

  /** Where the prefixes of several servers fit, as empty ones do, their lists decide. */
  private async sourceOfPrompt(name: string): Promise<ContentSource | undefined> {
    const fits = ({ namePrefix }: ContentSource): boolean => name.startsWith(namePrefix);
    const sources = await this.catalog.sourcesFor('getPrompt', this.request.caller, fits);
    if (sources.length <= 1) return sources[0];
    for (const source of sources) {
      const prompts = await this.listOf(source, 'listPrompts');
      if (prompts.some((prompt) => source.namePrefix + prompt.name === name)) return source;
    }
    return undefined;
  }

  private async joined<Name extends List>(
    list: Name,
    translate: (source: ContentSource, entry: RemoteAnswers[Name][number]) => RemoteAnswers[Name][number],
  ): Promise<RemoteAnswers[Name][number][]> {
    const sources = await this.catalog.sourcesFor(list, this.request.caller, () => true);
    const lists = sources.map(async (source) =>
      (await this.listOf(source, list)).map((entry) => translate(source, entry)),
    );
    return (await Promise.all(lists)).flat();
  }

  /** A list that fails, or that the caller may not have, costs only its own entries. */
  private async listOf<Name extends List>(
    source: ContentSource,
    list: Name,
  ): Promise<RemoteAnswers[Name][number][]> {
    if (source.isDown) return [];
    const { outcome } = await this.request.start(source.served(list), {});
    const entries: unknown = await outcome.catch((error: unknown) => source.reportListFailure(error));
    return Array.isArray(entries) ? entries : [];
  }
}
