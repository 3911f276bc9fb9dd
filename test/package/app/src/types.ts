// Fails to compile if the SDK's types have become `any` under this module resolution.
import { applyDecorators } from '@nestjs/common';
import { readMcpServers, Tool, type ToolResult } from 'nestjs-mcp-tools';
import { fakeMcpServer } from 'nestjs-mcp-tools/testing';

// @ts-expect-error -- no such kind of content
export const result: ToolResult = { content: [{ type: 'video' }] };
// @ts-expect-error -- it takes tools
export const tools: Parameters<typeof fakeMcpServer>[0] = 'tools';

// With `declaration`, these fail if a type that they infer has no exported name.
export const servers = () => readMcpServers('mcp.json');
export const fake = () => fakeMcpServer([]);
export const ReadTool = (description: string) => applyDecorators(Tool({ description }));
