import type {
  CompleteResult,
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplateType,
} from '@modelcontextprotocol/server';
import type { Observable } from 'rxjs';
import type { Binding } from '../call/call-chain.js';

/** What can be asked of a remote server besides its tools, and what each request gives. */
export interface RemoteAnswers {
  instructions: string | undefined;
  listResources: Resource[];
  listResourceTemplates: ResourceTemplateType[];
  readResource: ReadResourceResult;
  listPrompts: Prompt[];
  getPrompt: GetPromptResult;
  complete: CompleteResult;
}

/** A remote server whose content the app serves onward. The bindings take and give the server's own URIs and names. */
export interface ExposedServer {
  readonly name: string;
  /** What goes before the names of its tools and prompts. */
  readonly namePrefix: string;
  readonly tags: readonly string[];
  /** Whether it is known to be down for every caller. */
  readonly isDown: boolean;
  served<Request extends keyof RemoteAnswers>(request: Request): Binding<RemoteAnswers[Request]>;
  /** Logs why its entries are missing from a list. The client is not told. */
  reportListFailure(error: unknown): void;
}

/** A remote's list that may have changed: for all callers, or only for the user with that `topic`. */
export interface ContentChange {
  readonly list: 'resources' | 'prompts';
  readonly topic?: string;
}

/** The servers that have `expose: 'all'`. */
export interface RemoteContent {
  /** Ordered by name, which decides between two that give a prompt one name. */
  readonly sources: readonly ExposedServer[];
  readonly changes$: Observable<ContentChange>;
}
