// Fails to compile if the SDK's types have become `any` under this module resolution.
import type { ToolResult } from 'nestjs-mcp-tools';
import type { fakeMcpServer } from 'nestjs-mcp-tools/testing';

// @ts-expect-error -- no such kind of content
export const result: ToolResult = { content: [{ type: 'video' }] };
// @ts-expect-error -- it takes tools
export const tools: Parameters<typeof fakeMcpServer>[0] = 'tools';
