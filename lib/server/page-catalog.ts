import { bind } from '../call/call-chain.js';
import type { Caller } from '../call/call.types.js';
import { barePolicy, type Policy, visibleTo } from '../call/policy.js';
import type { ContentBinding } from '../resources/content.catalog.js';
import { fixedResource } from '../resources/content.operations.js';
import { bindTool } from '../tool/tool-callback.js';
import { PAGE_TYPE, pageOf } from '../tool/tool-ui.js';
import type { ToolCallback } from '../tool/tool.types.js';

interface ToolPage {
  readonly tool: ToolCallback;
  readonly binding: ContentBinding<'resource'>;
}

/**
 * The pages of one endpoint's tools, as resources. A page is part of its tool's definition, so whoever can list the
 * tool can read it, and hosts do so before any call.
 */
export class PageCatalog {
  private known?: { tools: readonly ToolCallback[]; pages: readonly ToolPage[] };

  constructor(
    private readonly policy: Policy,
    private readonly offered: () => readonly ToolCallback[],
  ) {}

  get isUsed(): boolean {
    return this.pages.length > 0;
  }

  /** Those that the caller may see: all of them, or the one at a URI. */
  async visibleTo(caller: Caller, uri?: string): Promise<ContentBinding<'resource'>[]> {
    const { policy } = this;
    const wanted = this.pages.filter(({ binding }) => uri === undefined || binding.operation.key === uri);
    const shown = await visibleTo(
      caller,
      policy,
      wanted,
      ({ tool }) => bindTool(tool, 'served', policy).operation,
    );
    return shown.map(({ binding }) => binding);
  }

  private get pages(): readonly ToolPage[] {
    const tools = this.offered();
    if (this.known?.tools !== tools)
      this.known = { tools, pages: tools.flatMap((tool) => this.pageOf(tool) ?? []) };
    return this.known.pages;
  }

  private pageOf(tool: ToolCallback): ToolPage | undefined {
    const page = pageOf(tool);
    if (!page) return undefined;
    const { uri, html, _meta } = page;
    const options = { uri, name: tool.name, title: tool.title, mimeType: PAGE_TYPE, _meta };
    const operation = fixedResource(options, html, `the page of "${tool.name}"`);
    return { tool, binding: bind(operation, barePolicy(this.policy), 'served') };
  }
}
