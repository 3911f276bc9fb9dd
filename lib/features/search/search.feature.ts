import { SEARCH } from '../../tool/tool-filter.js';
import type { FeatureDefinition } from '../feature-definition.js';
import { SearchTools } from './search-tools.js';
import { type McpSearchOptions, searchSettings } from './search.options.js';
import { ToolSearch } from './tool-search.js';

/** Gives the registry its search, and an endpoint with `search` three small tools in place of its list. */
export const feature: FeatureDefinition<{ search?: McpSearchOptions }> = {
  settings: { search: searchSettings },
  create({ policy, registry }, settings) {
    const embed = settings.search?.embed;
    const search = new ToolSearch(registry, embed && { embed, log: policy.runtime.log });
    registry[SEARCH] = search;
    return {
      serve(endpoint) {
        if (!endpoint.offer.search) return undefined;
        const tools = new SearchTools(endpoint.offer.search, {
          policy,
          search,
          tools: (caller) => endpoint.tools(caller),
          find: (name, args, caller) => endpoint.tool(name, args, caller),
          sourceOf: (name) => registry.get(name)?.source,
        });
        return {
          listTools: (listed) => tools.listed(listed),
          redirect: (name, args, caller) => tools.targetOf(name, args, caller),
          skipsInterceptors: ({ method, params: { name, arguments: args } }, caller) =>
            method === 'tools/call' && typeof name === 'string'
              ? endpoint.toolRunsInterceptors(tools.nameMeantBy(name, args), caller)
              : undefined,
        };
      },
    };
  },
};
