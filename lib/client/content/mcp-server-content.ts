import type {
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateType,
} from '@modelcontextprotocol/client';
import { perform } from '../../call/call-chain.js';
import type { CallOptions } from '../../call/call.types.js';
import type { RemoteAnswers } from '../../resources/remote-content.js';
import { useFor } from '../../tool/tool-callback.js';
import type { ServerContent } from './server-content.js';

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

export function contentFor(content: ServerContent, options: CallOptions): McpServerContent {
  const ask = async <Request extends keyof RemoteAnswers>(
    request: Request,
    params?: object,
  ): Promise<RemoteAnswers[Request]> => perform(content.binding(request, useFor(options)), params, options);
  return {
    instructions: () => ask('instructions'),
    listResources: () => ask('listResources'),
    listResourceTemplates: () => ask('listResourceTemplates'),
    readResource: (uri) => ask('readResource', { uri }),
    listPrompts: () => ask('listPrompts'),
    getPrompt: (name, args) => ask('getPrompt', { name, arguments: args }),
  };
}
