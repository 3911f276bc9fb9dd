import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  INVALID_PARAMS,
  ProtocolError,
  type ReadResourceResult,
  type Server,
} from '@modelcontextprotocol/server';
import {
  type Skill,
  type SkillCatalog,
  SkillCatalogError,
  SKILLS_EXTENSION_ID,
} from '@modelcontextprotocol/server/ext/skills';
import { loadSkills } from '@modelcontextprotocol/server/ext/skills/node';
import type { Feature } from '../../server/feature.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { ignore } from '../../support/waiting.js';
import type { Content } from '../content/content.feature.js';
import { fixedResource } from '../content/content.operations.js';

const MANIFEST = 'SKILL.md';
/** Cut from the SDK's messages: what it would do without `strict`, and advice about an option that an app cannot set. */
const MISLEADING_SUFFIX = / \((skill )?skipped\)$|\. Raise limits.*/;

/** Serves the Agent Skills of a folder. The SDK reads and checks them, once, and each file becomes a resource. */
export async function serveSkills(folder: string | URL, content: Content, log: Log): Promise<Feature> {
  const catalog = await loadCatalog(folder, log);
  await addFiles(catalog, content);
  return {
    serve: (endpoint) => ({
      capabilities: () => ({
        resources: { listChanged: true },
        extensions: { [SKILLS_EXTENSION_ID]: { directoryRead: true } },
      }),
      register: (server, { caller }) =>
        setHandlers(catalog, server, async (uri) => {
          const skill = outermostAt(catalog, uri);
          const manifest = skill && content.catalog.get('resource', skill.uri);
          return manifest !== undefined && endpoint.shows(manifest.operation, caller());
        }),
    }),
  };
}

function loadCatalog(folder: string | URL, log: Log): Promise<SkillCatalog> {
  const root = String(folder).startsWith('file:') ? fileURLToPath(String(folder)) : resolve(String(folder));
  const describe = ({ path, message }: { path: string; message: string }): string =>
    `${resolve(root, path)}: ${message.replace(MISLEADING_SUFFIX, '')}`;
  return loadSkills(root, {
    strict: true,
    pageSize: Infinity,
    onWarning: (warning) => log.warn(`skills: ${describe(warning)}. Correct that in the skill's folder.`),
  }).catch((cause: unknown) => {
    if (!(cause instanceof SkillCatalogError)) throw cause;
    const fix = 'Correct that, and check that the build copies the folder.';
    throw new Error(`skills: ${cause.problems.map(describe).join('; ')}. ${fix}`, { cause });
  });
}

/** The top-level skill that holds a file, a folder or a nested skill. All of those are as visible as that skill. */
function outermostAt({ entries }: SkillCatalog, uri: string): Skill | undefined {
  const within = URL.canParse(uri) ? `${new URL(uri).href}/` : '';
  return entries
    .filter((skill) => within.startsWith(skill.uri.slice(0, -MANIFEST.length)))
    .sort((a, b) => a.uri.length - b.uri.length)[0];
}

// The SDK's extension installs itself on an `McpServer`, where its resources would replace the app's. So the two
// functions below run its `setup` on a fake server, and take only the parts that we need.

/** Reads a file of a skill, with its type. It rejects if the file is no longer what the catalog has hashed. */
type ReadFile = (uri: URL) => Promise<ReadResourceResult>;
/** One of `skills/list`, `skills/get` and `resources/directory/read`. All but the first have a `uri`. */
type SkillHandler = (params: { uri?: string }, context: unknown) => Promise<{ skills?: Skill[] }>;

/** Adds each file as a resource. Only the `SKILL.md` files are listed. */
async function addFiles(catalog: SkillCatalog, content: Content): Promise<void> {
  let read!: ReadFile;
  const mcp = { registerResource: (...parts: unknown[]) => (read = parts.at(-1) as ReadFile) };
  catalog.setup({ mcp, capability: ignore, setRequestHandler: ignore } as never);

  for (const skill of catalog.entries.filter((entry) => outermostAt(catalog, entry.uri) === entry)) {
    const { name, description, metadata } = skill.frontmatter;
    const tags = String((metadata as { tags?: unknown } | undefined)?.tags ?? '').match(/[^\s,]+/g) ?? [];
    for (const { uri, size } of skill.resources as { uri: string; size: number }[]) {
      const contents = await read(new URL(uri));
      const resource = fixedResource({ uri, name, description, tags }, contents, `the skill "${name}"`);
      const own = catalog.entries.find((entry) => entry.uri === uri)?.frontmatter;
      const listing = own && {
        uri,
        name: own.name,
        description: own.description,
        mimeType: 'text/markdown',
        size,
      };
      content.add([{ ...resource, listing }]);
    }
  }
}

/** Makes a server answer the extension's own requests, without the skills that the caller may not see. */
function setHandlers(
  catalog: SkillCatalog,
  server: Server,
  isShown: (uri: string) => Promise<boolean>,
): void {
  const filtered =
    (handler: SkillHandler): SkillHandler =>
    async (params, context) => {
      const { uri } = params;
      if (uri !== undefined && !(await isShown(String(uri))))
        throw new ProtocolError(INVALID_PARAMS, `There is no skill at ${quote(String(uri))}.`);
      const result = await handler(params, context);
      if (!result.skills) return result;
      const shown = await Promise.all(result.skills.map((skill) => isShown(skill.uri)));
      return { ...result, skills: result.skills.filter((_skill, index) => shown[index]) };
    };
  const setRequestHandler = (method: string, schemas: never, handler: SkillHandler): void =>
    server.setRequestHandler(method, schemas, filtered(handler) as never);
  const mcp = { server, registerResource: ignore };
  catalog.setup({ mcp, capability: ignore, setRequestHandler } as never);
}
