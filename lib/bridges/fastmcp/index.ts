export { type FastMCPTool, type FastMCPToolOptions, toFastMCPTool } from './to-fastmcp-tool.js';
