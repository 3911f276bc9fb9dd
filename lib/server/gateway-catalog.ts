import { perform } from '../call/call-chain.js';
import type { Caller } from '../call/call.types.js';
import { type Policy, visibleTo } from '../call/policy.js';
import { ownUri } from '../resources/gateway-uris.js';
import type { ContentSource, RemoteAnswers, RemoteContent } from '../resources/remote-content.js';
import { cut, quote } from '../support/text.js';
import { ignore } from '../support/waiting.js';
import { fitsTags, type TagChoice } from '../tool/tool-filter.js';

/** They go into every conversation of every client. This also bounds what a loop of gateways adds up to. */
const MAX_INSTRUCTIONS_LENGTH = 16_000;

/** Which remote servers' resources, prompts and instructions one endpoint serves onward, and to whom. */
export class GatewayCatalog {
  constructor(
    private readonly app: { readonly policy: Policy; readonly remoteContent?: RemoteContent },
    private readonly choice: TagChoice,
  ) {}

  get isUsed(): boolean {
    return this.sources.length > 0;
  }

  ownsUri(uri: string): boolean {
    return this.sources.some(({ name }) => ownUri(name, uri) !== undefined);
  }

  /** The servers that pass `test`, and at which the request is not hidden from the caller. */
  sourcesFor(
    request: keyof RemoteAnswers,
    caller: Caller,
    test: (source: ContentSource) => boolean,
  ): Promise<readonly ContentSource[]> {
    const operationOf = (source: ContentSource) => source.served(request).operation;
    return visibleTo(caller, this.app.policy, this.sources.filter(test), operationOf);
  }

  /** The app's own instructions, and then those of each server that the caller may use and that answers. */
  async instructions(own: string | undefined, caller: Caller): Promise<string | undefined> {
    const sources = await this.sourcesFor('instructions', caller, ({ isDown }) => !isDown);
    const parts = sources.map(async (source) => {
      const text = await perform(source.served('instructions'), {}, caller).catch(ignore);
      const names =
        source.namePrefix && ` The names of its tools and prompts begin with ${quote(source.namePrefix)}.`;
      return (
        text && `From the server ${quote(source.name)}.${names}\n\n${cut(text, MAX_INSTRUCTIONS_LENGTH)}`
      );
    });
    return [own, ...(await Promise.all(parts))].filter(Boolean).join('\n\n---\n\n') || undefined;
  }

  private get sources(): readonly ContentSource[] {
    const all = this.app.remoteContent?.sources ?? [];
    return all.filter((source) => fitsTags(source, this.choice));
  }
}
