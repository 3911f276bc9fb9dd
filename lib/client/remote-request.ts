import type { Tool } from '@modelcontextprotocol/client';
import type { JsonObject } from '../support/json.js';

/** What a call asks of a server. */
export interface RemoteRequest {
  readonly method: string;
  readonly params: JsonObject;
  /** For `tools/call`: the tool as the server has listed it. */
  readonly tool?: Tool;
  /** For `tools/call`: a server of the 2025 revisions has to be asked for a task. */
  readonly needsTask?: boolean;
  /** A server that does not offer this, or does not know the method, answers the request with `undefined`. */
  readonly feature?: 'resources' | 'prompts' | 'completions';
}

export type CalledTool = Required<Pick<RemoteRequest, 'tool' | 'needsTask'>>;
