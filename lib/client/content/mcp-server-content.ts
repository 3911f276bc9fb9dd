import type {
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateType,
} from '@modelcontextprotocol/client';

/**
 * What a remote server offers one caller besides tools, from `McpConnections.get`. URIs and names are the server's own.
 * Each method asks the server, under its entry's scopes, decorators and limits, and rejects with a `ToolError`.
 */
export interface McpServerContent {
  /** What the server tells models about itself. */
  instructions(): Promise<string | undefined>;
  listResources(): Promise<Resource[]>;
  listResourceTemplates(): Promise<ResourceTemplateType[]>;
  readResource(uri: string): Promise<ReadResourceResult>;
  listPrompts(): Promise<Prompt[]>;
  getPrompt(name: string, args?: Record<string, string>): Promise<GetPromptResult>;
}
