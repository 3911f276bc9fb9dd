export { type FastMCPTool, toFastMCPTool } from './to-fastmcp-tool.js';
