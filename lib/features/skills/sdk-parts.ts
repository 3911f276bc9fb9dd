// The SDK's extension installs itself on an `McpServer`, whose resources would replace the app's. So it is given a
// stand-in, from which its parts are taken.
import type { ReadResourceResult, Server } from '@modelcontextprotocol/server';
import type { Skill, SkillCatalog } from '@modelcontextprotocol/server/ext/skills';
import { ignore } from '../../support/waiting.js';

type ReadFile = (uri: URL) => Promise<ReadResourceResult>;

/** One of `skills/list`, `skills/get` and `resources/directory/read`. All but the first have a `uri`. */
export type SkillHandler = (params: { uri?: string }, context: unknown) => Promise<{ skills?: Skill[] }>;

/** Reads a file of a skill, with its type. It rejects if the file is no longer what the catalog has hashed. */
export function fileReaderOf(catalog: SkillCatalog): (uri: string) => Promise<ReadResourceResult> {
  let read!: ReadFile;
  const mcp = { registerResource: (...parts: unknown[]) => (read = parts.at(-1) as ReadFile) };
  catalog.setup({ mcp, capability: ignore, setRequestHandler: ignore } as never);
  return (uri) => read(new URL(uri));
}

/** Makes a server answer the extension's own requests, each through `wrap`. */
export function setHandlers(
  catalog: SkillCatalog,
  server: Server,
  wrap: (handler: SkillHandler) => SkillHandler,
): void {
  const setRequestHandler = (method: string, schemas: never, handler: SkillHandler): void =>
    server.setRequestHandler(method, schemas, wrap(handler) as never);
  catalog.setup({
    mcp: { server, registerResource: ignore },
    capability: ignore,
    setRequestHandler,
  } as never);
}
