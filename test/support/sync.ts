import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith, ROOT } from './cleanup.js';
import { startNode } from './processes.js';

export const COMMAND = join(ROOT, 'dist/esm/cli/main.js');
export const [LOCK, TYPES] = ['mcp-tools.lock.json', 'src/mcp-tools.d.ts'];

/** The code of a compiled root module. `metadata` is the code of what `@Module` gets. */
export const moduleWith = (metadata, before = '') => `
  import { Module } from '@nestjs/common';
  import { McpToolsModule } from 'nestjs-mcp-tools';
  ${before}
  export class AppModule {}
  Module(${metadata})(AppModule);`;

/** `settings` is an object, or the code of one. */
export function moduleFor(settings) {
  const code = typeof settings === 'string' ? settings : JSON.stringify(settings);
  return moduleWith(`{ imports: [McpToolsModule.forRoot({ basePackages: false, ...${code} })] }`);
}

/** A user's project, in which the built command runs. */
export function projectWith(appModule, files = {}) {
  const cwd = folderWith({ 'app.module.js': appModule, 'src/.keep': '', ...files });
  const start = (...args) => startNode([COMMAND, ...args], { cwd });
  const run = async (...args) => {
    const command = start(...args);
    const code = await command.exited;
    return { code, stdout: command.stdout, stderr: command.stderr };
  };
  const read = (file) => readFileSync(join(cwd, file), 'utf8');
  return {
    cwd,
    start,
    run,
    read,
    sync: (...args) => run('sync', 'app.module.js', ...args),
    write: (file, text) => writeFileSync(join(cwd, file), text),
    lockedNames: (server) => JSON.parse(read(LOCK)).servers[server].tools.map(({ name }) => name),
  };
}
