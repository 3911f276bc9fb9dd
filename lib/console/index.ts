export type { McpConsoleOptions } from './console.options.js';
export { McpConsoleModule } from './mcp-console.module.js';
