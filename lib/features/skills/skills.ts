import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  ProtocolError,
  ProtocolErrorCode,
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
import type { Caller } from '../../call/call.types.js';
import type { Endpoint, EndpointFeature, Feature } from '../../server/feature.js';
import type { Log } from '../../support/log.js';
import { quote } from '../../support/text.js';
import { ignore } from '../../support/waiting.js';
import type { Content } from '../content/content.feature.js';
import { fixedResource } from '../content/content.operations.js';

const MANIFEST = 'SKILL.md';
/** Cut from the SDK's messages: what it would do without `strict`, and advice about an option that an app cannot set. */
const MISLEADING_SUFFIX = / \((skill )?skipped\)$|\. Raise limits.*/;

/** The Agent Skills of a folder. The SDK reads and checks them, once, and each file becomes a resource of the app. */
export class Skills implements Feature {
  private constructor(
    private readonly catalog: SkillCatalog,
    private readonly content: Content,
  ) {}

  static async load(folder: string | URL, content: Content, log: Log): Promise<Skills> {
    const root = String(folder).startsWith('file:') ? fileURLToPath(String(folder)) : resolve(String(folder));
    const describe = ({ path, message }: { path: string; message: string }): string =>
      `${resolve(root, path)}: ${message.replace(MISLEADING_SUFFIX, '')}`;
    const catalog = await loadSkills(root, {
      strict: true,
      pageSize: Infinity,
      onWarning: (warning) => log.warn(`skills: ${describe(warning)}. Correct that in the skill's folder.`),
    }).catch((cause: unknown) => {
      if (!(cause instanceof SkillCatalogError)) throw cause;
      const fix = 'Correct that, and check that the build copies the folder.';
      throw new Error(`skills: ${cause.problems.map(describe).join('; ')}. ${fix}`, { cause });
    });
    const skills = new Skills(catalog, content);
    await skills.readFiles();
    return skills;
  }

  serve(endpoint: Endpoint): EndpointFeature {
    return {
      capabilities: () => ({
        resources: { listChanged: true },
        extensions: { [SKILLS_EXTENSION_ID]: { directoryRead: true } },
      }),
      register: (server, { caller }) => this.register(server, (uri) => this.isShown(uri, endpoint, caller())),
    };
  }

  /** Registers the SDK's handlers, and hides from their answers the skills that the caller may not see. */
  private register(server: Server, isShown: (uri: string) => Promise<boolean>): void {
    setHandlers(this.catalog, server, (handler) => async (params, context) => {
      const { uri } = params;
      if (uri !== undefined && !(await isShown(String(uri))))
        throw new ProtocolError(
          ProtocolErrorCode.InvalidParams,
          `There is no skill at ${quote(String(uri))}.`,
        );
      const result = await handler(params, context);
      if (!result.skills) return result;
      const shown = await Promise.all(result.skills.map((skill) => isShown(skill.uri)));
      return { ...result, skills: result.skills.filter((_skill, index) => shown[index]) };
    });
  }

  private async isShown(uri: string, endpoint: Endpoint, caller: Caller): Promise<boolean> {
    const skill = this.outermostAt(uri);
    const manifest = skill && this.content.catalog.get('resource', skill.uri);
    return manifest !== undefined && endpoint.shows(manifest.operation, caller);
  }

  /** The top-level skill that holds a file, a folder or a nested skill. All of those are as visible as that skill. */
  private outermostAt(uri: string): Skill | undefined {
    const within = URL.canParse(uri) ? `${new URL(uri).href}/` : '';
    return this.catalog.entries
      .filter((skill) => within.startsWith(skill.uri.slice(0, -MANIFEST.length)))
      .sort((a, b) => a.uri.length - b.uri.length)[0];
  }

  /** Adds each file as a resource. Only the `SKILL.md` files are listed. */
  private async readFiles(): Promise<void> {
    const read = fileReaderOf(this.catalog);
    const { entries } = this.catalog;
    for (const skill of entries.filter((entry) => this.outermostAt(entry.uri) === entry)) {
      const { name, description, metadata } = skill.frontmatter;
      const tags = String((metadata as { tags?: unknown } | undefined)?.tags ?? '').match(/[^\s,]+/g) ?? [];
      for (const { uri, size } of skill.resources as { uri: string; size: number }[]) {
        const contents = await read(uri);
        const own = entries.find((entry) => entry.uri === uri)?.frontmatter;
        const listing = own && {
          uri,
          name: own.name,
          description: own.description,
          mimeType: 'text/markdown',
          size,
        };
        this.content.add([
          { ...fixedResource({ uri, name, description, tags }, contents, `the skill "${name}"`), listing },
        ]);
      }
    }
  }
}

// The SDK's extension installs itself on an `McpServer`, where its resources would replace the app's. So the two
// functions below run its `setup` on a fake server, and take only the parts that we need.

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
