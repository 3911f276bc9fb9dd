import type { InjectionToken } from '@nestjs/common';
import {
  type CustomServerEntry,
  isOpenApi,
  type ServerEntry,
  withToolSpelling,
} from '../client/server-entry.js';
import { MCP_SERVERS, MCP_TOOLS_OPTIONS, type McpToolsSettings } from '../mcp-tools.options.js';
import { cached } from '../support/collections.js';
import { quote } from '../support/text.js';

/** What is used of Nest's `TestingModuleBuilder`. */
interface Builder {
  overrideProvider(token: InjectionToken): {
    useFactory(options: {
      factory: (settings: McpToolsSettings) => unknown;
      inject: InjectionToken[];
    }): unknown;
  };
}

/** The options of an entry that say where its server is, and how to get in. */
const WAY_IN = [
  'type',
  'command',
  'args',
  'env',
  'cwd',
  'url',
  'openapi',
  'headers',
  'authProvider',
  'oauth',
  'dispatcher',
];

const fakesOf = new WeakMap<Builder, Map<string, CustomServerEntry>>();

/**
 * Swaps the transport of one entry of `mcpServers` for that of a `fakeMcpServer`. The entry keeps its other
 * options, such as `confirm`, `scopes` and `perUser`. It returns the builder, and can be used once for each
 * server. Nobody has to sign in to the fake, so `accounts` leaves it out.
 */
export function overrideMcpServer<Given extends Builder>(
  builder: Given,
  name: string,
  fake: CustomServerEntry,
): Given {
  if (typeof fake?.transport !== 'function')
    throw new TypeError('overrideMcpServer takes an entry with a transport, as fakeMcpServer gives it.');
  const fakes = cached(fakesOf, builder, () => new Map()).set(name, fake);
  const factory = ({ mcpServers = {} }: McpToolsSettings): Record<string, ServerEntry> => {
    const entries = { ...mcpServers };
    for (const [server, { transport }] of fakes) {
      const entry = entries[server];
      // After a mistyped name, the test would reach the real server.
      if (!entry)
        throw new Error(
          `overrideMcpServer: mcpServers has no ${quote(server)}. It has: ${Object.keys(entries).join(', ') || 'none'}.`,
        );
      entries[server] = { ...rulesIn(entry), transport };
    }
    return entries;
  };
  builder.overrideProvider(MCP_SERVERS).useFactory({ factory, inject: [MCP_TOOLS_OPTIONS] });
  return builder;
}

function rulesIn(entry: ServerEntry): object {
  const rules = without(isOpenApi(entry) ? withToolSpelling(entry) : entry, WAY_IN);
  const tools = Object.entries((rules.tools ?? {}) as Record<string, object>);
  // `in` says where a request has an argument.
  return { ...rules, tools: Object.fromEntries(tools.map(([tool, rule]) => [tool, without(rule, ['in'])])) };
}

function without(options: object, keys: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(options).filter(([key]) => !keys.includes(key)));
}
