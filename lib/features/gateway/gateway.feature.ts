import { isObject } from '../../support/json.js';
import { bindingOf } from '../../tool/tool-binding.js';
import { isFor } from '../../tool/tool-ui.js';
import type { ToolCallback, ToolDefinition } from '../../tool/tool.types.js';
import { Content } from '../content/content.feature.js';
import type { FeatureDefinition } from '../feature-definition.js';
import { GatewayContent } from './gateway-content.js';

/** Declared whatever the remote servers have, since they may be down, or differ from user to user. */
const CAPABILITIES = { resources: { listChanged: true }, prompts: { listChanged: true }, completions: {} };

/** Serves the remote servers that have `expose` onward. It is there in every app, since a server may be added at any time. */
export const feature: FeatureDefinition = {
  create: (app) => ({
    listChanges$: app.remotes.content.changes$,
    serve(endpoint) {
      const gateway = new GatewayContent(app.remotes.content, app.policy, endpoint.offer);
      Content.of(app).addSource(endpoint, gateway);
      return {
        capabilities: () => (gateway.isUsed ? CAPABILITIES : undefined),
        instructions: (caller) => gateway.instructions(caller),
        listTools: (listed) => app.mark.onTools(listed),
        aliasedTool: async (name, caller) =>
          gateway.isUsed ? calledByPages(name, await endpoint.tools(caller)) : undefined,
      };
    },
  }),
};

/**
 * The tool that a remote's page means by a name. A page knows only its server's own names, without the prefix that a
 * gateway adds. If two servers with pages have the name, it is nobody's.
 */
function calledByPages(name: string, tools: readonly ToolCallback[]): ToolCallback | undefined {
  const hasPage = ({ _meta }: ToolDefinition): boolean =>
    Boolean((isObject(_meta?.ui) && _meta.ui.resourceUri) || _meta?.['ui/resourceUri']);
  const withPages = new Set(tools.filter(hasPage).map(({ source }) => source));
  const meant = tools.filter(
    (tool) =>
      withPages.has(tool.source) && bindingOf(tool)?.operation.nameInPages === name && isFor('app', tool),
  );
  return meant.length === 1 ? meant[0] : undefined;
}
