import { createHash } from 'node:crypto';
import { rmSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { APP_GUARD } from '@nestjs/core';
import { z } from 'zod';
import { defineTool, EnableTool, Resource } from 'nestjs-mcp-tools';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { boot, serve } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';
import { CLIENTS, connect } from '../support/clients.js';
import { failureOf } from '../support/waiting.js';

const manifest = (name, more = '') => `---\nname: ${name}\ndescription: About ${name}\n${more}---\nDo it.\n`;
const FILES = {
  'refunds/SKILL.md': manifest('refunds'),
  'refunds/notes/größe 1.md': 'Limits',
  'refunds/logo.png': Buffer.from([0x89, 0xff, 0]),
  'refunds/.env': 'SECRET=1',
  'admin/SKILL.md': manifest('admin', 'metadata:\n  tags: staff, ops\n'),
  'admin/keys.md': 'Keys',
  'admin/inner/SKILL.md': manifest('inner'),
  'loose.md': 'In no skill',
};

function folderOf(files) {
  const inside = Object.entries(files).map(([path, content]) => [join('skills', path), content]);
  return join(folderWith(Object.fromEntries(inside)), 'skills');
}

const ask = (client, method, params = {}) => client.request({ method, params }, z.looseObject({}));
const skillNames = async (client) =>
  (await ask(client, 'skills/list')).skills.map(({ frontmatter }) => frontmatter.name);

@EnableTool()
class Terms {
  @Resource({ uri: 'shop://terms' })
  terms() {
    return 'Terms';
  }
}

describe.each(CLIENTS)('skills, for a %s client', (kind) => {
  it("are listed beside the app's resources, and each file is what its digest says", async () => {
    const tools = [defineTool({ name: 'job', task: true, execute: () => 1 })];
    const client = await connect(
      kind,
      (await serve({ skills: folderOf(FILES), providers: [Terms], tools })).url,
    );
    expect(client.getServerCapabilities().extensions['io.modelcontextprotocol/skills']).toEqual({
      directoryRead: true,
    });
    expect(await skillNames(client)).toEqual(['admin', 'inner', 'refunds']);
    expect((await client.listResources()).resources.map(({ name }) => name)).toEqual([
      'terms',
      'admin',
      'inner',
      'refunds',
    ]);

    const { skill } = await ask(client, 'skills/get', { uri: 'skill://refunds/SKILL.md' });
    expect(skill.resources).toHaveLength(3);
    for (const { uri, digest } of skill.resources) {
      const [{ text, blob }] = (await client.readResource({ uri })).contents;
      expect(
        `sha256:${createHash('sha256')
          .update(text ?? Buffer.from(blob, 'base64'))
          .digest('hex')}`,
      ).toBe(digest);
    }
    const { resources } = await ask(client, 'resources/directory/read', { uri: 'skill://refunds' });
    expect(resources.map(({ name, mimeType }) => [name, mimeType])).toEqual([
      ['SKILL.md', 'text/markdown'],
      ['logo.png', 'image/png'],
      ['notes', 'inode/directory'],
    ]);
  });
});

describe('skills', () => {
  it.each([
    ['server.visible', { server: { visible: ({ name }) => name !== 'admin' } }],
    ['a tag', { server: { visible: ({ tags }) => !tags.includes('ops') } }],
  ])('are hidden whole by %s', async (_name, options) => {
    const client = await createMcpTestClient((await boot({ skills: folderOf(FILES), ...options })).moduleRef);
    expect(await skillNames(client)).toEqual(['refunds']);
    expect((await client.listResources()).resources).toHaveLength(1);
    for (const path of [
      'admin/SKILL.md',
      'admin/inner/SKILL.md',
      'refunds/../../admin/SKILL.md',
      'admin/keys.md',
    ]) {
      await expect(client.readResource({ uri: `skill://${path}` })).rejects.toThrow(/not found/i);
      await expect(ask(client, 'skills/get', { uri: `skill://${path}` })).rejects.toThrow(/no skill/i);
    }
    await expect(ask(client, 'resources/directory/read', { uri: 'skill://admin' })).rejects.toThrow(
      'There is no skill',
    );
  });

  it("follow an endpoint's tags, and are read behind the global guards", async () => {
    const guard = { canActivate: (context) => context.switchToHttp().getRequest().user === 'ann' };
    const { moduleRef } = await boot({
      skills: folderOf(FILES),
      providers: [{ provide: APP_GUARD, useValue: guard }],
    });
    const as = (user) => createMcpTestClient(moduleRef, { tags: ['staff'], request: { user } });
    const read = async (user) => (await as(user)).readResource({ uri: 'skill://admin/keys.md' });
    expect(await skillNames(await as('ann'))).toEqual(['admin', 'inner']);
    expect((await read('ann')).contents[0].text).toBe('Keys');
    await expect(read('bob')).rejects.toThrow();
  });

  it('lead nowhere outside their folder, whatever becomes of it after the boot', async () => {
    const root = folderOf({ ...FILES, '../secret.md': 'Secret' });
    const client = await createMcpTestClient((await boot({ skills: pathToFileURL(root) })).moduleRef);
    for (const path of [
      '../loose.md',
      '../../secret.md',
      '%2E%2E/%2E%2E/secret.md',
      '..%2F..%2Fsecret.md',
      '.env',
    ])
      await expect(client.readResource({ uri: `skill://refunds/${path}` })).rejects.toThrow(/not found/i);
    rmSync(join(root, 'admin/keys.md'));
    symlinkSync('../../secret.md', join(root, 'admin/keys.md'));
    expect((await client.readResource({ uri: 'skill://admin/keys.md' })).contents[0].text).toBe('Keys');
  });

  it.each([
    ['no front matter', { 'a/SKILL.md': 'Do it.' }, 'a/SKILL.md'],
    ['no description', { 'a/SKILL.md': '---\nname: a\n---\n' }, 'a/SKILL.md'],
    ['another name than its folder', { 'a/SKILL.md': manifest('b') }, 'a/SKILL.md'],
    ['no folder of its own', { 'SKILL.md': manifest('skills') }, 'SKILL.md'],
    ['no folder at all', {}, ''],
  ])('stop the boot, and name the file, for one with %s', async (_name, files, path) => {
    const root = folderOf(files);
    const { message } = await failureOf(boot({ skills: relative('.', root) }));
    expect(message).toContain(`skills: ${join(root, path)}: `);
    expect(message).not.toContain('skipped');
  });

  it.each(['../../secret.md', '../..'])('stop the boot for a link to %s', async (target) => {
    const root = folderOf({ 'a/SKILL.md': manifest('a'), '../secret.md': 'Secret' });
    symlinkSync(target, join(root, 'a/link'));
    expect((await failureOf(boot({ skills: root }))).message).toContain(`${join(root, 'a/link')}: symlinks`);
  });

  it('warn of a folder that has none', async () => {
    expect((await boot({ skills: folderOf({ 'a/skill.md': '' }) })).log.text()).toContain(
      'did you mean SKILL.md?',
    );
  });
});
