import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Skill, type SkillCatalog, SkillCatalogError } from '@modelcontextprotocol/server/ext/skills';
import { loadSkills } from '@modelcontextprotocol/server/ext/skills/node';
import { type ContentOperations, fixedResource } from '../resources/content.operations.js';
import type { Log } from '../support/log.js';
import { fileReaderOf } from './sdk-parts.js';

const MANIFEST = 'SKILL.md';
/** The SDK's messages end in what it would do without `strict`, or in an option that the app has no way to set. */
const NOT_TRUE_HERE = / \((skill )?skipped\)$|\. Raise limits.*/;

/** The Agent Skills of a folder. The SDK reads and checks them, once, and each file becomes a resource of the app. */
export class Skills {
  readonly resources: ContentOperations['resource'][] = [];

  private constructor(readonly catalog: SkillCatalog) {}

  static async load(folder: string | URL, log: Log): Promise<Skills> {
    const root = String(folder).startsWith('file:') ? fileURLToPath(String(folder)) : resolve(String(folder));
    const describe = ({ path, message }: { path: string; message: string }): string =>
      `${resolve(root, path)}: ${message.replace(NOT_TRUE_HERE, '')}`;
    const catalog = await loadSkills(root, {
      strict: true,
      pageSize: Infinity,
      onWarning: (warning) => log.warn(`skills: ${describe(warning)}. Correct that in the skill's folder.`),
    }).catch((cause: unknown) => {
      if (!(cause instanceof SkillCatalogError)) throw cause;
      const fix = 'Correct that, and check that the build copies the folder.';
      throw new Error(`skills: ${cause.problems.map(describe).join('; ')}. ${fix}`, { cause });
    });
    const skills = new Skills(catalog);
    await skills.readFiles();
    return skills;
  }

  /** The skill that a file, a folder or an inner skill is part of, and whose visibility it has. */
  outermostAt(uri: string): Skill | undefined {
    const within = URL.canParse(uri) ? `${new URL(uri).href}/` : '';
    return this.catalog.entries
      .filter((skill) => within.startsWith(skill.uri.slice(0, -MANIFEST.length)))
      .sort((a, b) => a.uri.length - b.uri.length)[0];
  }

  private async readFiles(): Promise<void> {
    const read = fileReaderOf(this.catalog);
    const { entries } = this.catalog;
    for (const skill of entries.filter((entry) => this.outermostAt(entry.uri) === entry)) {
      const { name, description, metadata } = skill.frontmatter;
      const tags = String((metadata as { tags?: unknown } | undefined)?.tags ?? '').match(/[^\s,]+/g) ?? [];
      for (const { uri, size } of skill.resources as { uri: string; size: number }[]) {
        const contents = await read(uri);
        const own = entries.find((entry) => entry.uri === uri)?.frontmatter;
        this.resources.push({
          ...fixedResource({ uri, name, description, tags }, contents, `the skill "${name}"`),
          listing: own && {
            uri,
            name: own.name,
            description: own.description,
            mimeType: 'text/markdown',
            size,
          },
        });
      }
    }
  }
}
