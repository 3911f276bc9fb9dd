// Fails to compile if the SDK's types have become `any` under this module resolution.
import { applyDecorators } from '@nestjs/common';
import {
  type McpConnections,
  readMcpServers,
  toModelTools,
  Tool,
  type ToolContext,
  type ToolRegistry,
  type ToolResult,
} from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { z } from 'zod';

// @ts-expect-error -- no such kind of content
export const result: ToolResult = { content: [{ type: 'video' }] };
// @ts-expect-error -- it takes tools
export const tools: Parameters<typeof fakeMcpServer>[0] = 'tools';

// With `declaration`, these fail if a type that they infer has no exported name.
export const servers = () => readMcpServers('mcp.json');
export const listed = (registry: ToolRegistry) => registry.list().map((tool) => ({ ...tool }));
export const forModel = (registry: ToolRegistry) => toModelTools(registry).map((tool) => ({ ...tool }));
export const states = (connections: McpConnections) =>
  Object.values(connections.status()).map((one) => ({ ...one }));
export const asked = (context: ToolContext) => context.elicit('Name?', z.object({ name: z.string() }));
export const called = async (registry: ToolRegistry) => ({ ...(await registry.call('far__count', {})) });
export const fake = () => fakeMcpServer([]);
export const ReadTool = (description: string) => applyDecorators(Tool({ description }));
