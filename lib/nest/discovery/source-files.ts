import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, extname, isAbsolute, join, relative, resolve } from 'node:path';
import { attempt } from '../../support/errors.js';
import sourcePackages from '../source-packages.cjs';

const SOURCE = /\.[cm]?[jt]s$/;
const NEVER = /\.d\.[cm]?ts$|\.(\w+-)?(spec|test)\.[cm]?[jt]s$/;
const MODULE = /[.-]module\./;
const SKIPPED_FOLDERS = ['node_modules', '__tests__', '__mocks__'];

/** A file's text. `texts` keeps it, so that a scan reads each file once. */
export function sourceTextOf(file: string, texts: Map<string, string>): string {
  if (!texts.has(file)) texts.set(file, readFileSync(file, 'utf8'));
  return texts.get(file) as string;
}

/** The source files that one `basePackages` entry names, by their real paths. */
export function sourceFiles(entry: string, base: string): string[] {
  const found = rootsOf(entry, base).flatMap((root) => (statSync(root).isDirectory() ? filesIn(root) : root));
  return sourcesAmong(found);
}

/**
 * The files that are named like modules, below `base` and in the folders that lead from there to the tools' files. A
 * module is often beside the folder of its tools, and so outside `basePackages`.
 */
export function moduleFiles(base: string, toolFiles: readonly string[]): string[] {
  const folders = new Set<string>();
  for (const file of toolFiles) {
    let folder = file;
    do folders.add((folder = dirname(folder)));
    while (relative(folder, base).startsWith('..'));
  }
  const found = [...filesIn(base), ...[...folders].flatMap((folder) => filesIn(folder, false))];
  return sourcesAmong(found.filter((file) => MODULE.test(basename(file))));
}

/**
 * Lists a folder as the glob `**` would, or `*` unless `isDeep`: through links, and without hidden or unreadable
 * entries. Loading the glob library for this would add about 15 ms to the boot of every app.
 */
function filesIn(folder: string, isDeep = true, seen = new Set<string>()): string[] {
  const real = attempt(() => realpathSync(folder));
  // Links may lead in a circle.
  if (real === undefined || seen.has(real)) return [];
  seen.add(real);
  return (attempt(() => readdirSync(real, { withFileTypes: true })) ?? []).flatMap((entry) => {
    if (entry.name.startsWith('.') || SKIPPED_FOLDERS.includes(entry.name)) return [];
    const path = join(real, entry.name);
    const target = entry.isSymbolicLink() ? attempt(() => statSync(path)) : entry;
    if (isDeep && target?.isDirectory()) return filesIn(path, isDeep, seen);
    return target?.isFile() ? path : [];
  });
}

function sourcesAmong(found: string[]): string[] {
  return found.filter((file) => SOURCE.test(file) && !NEVER.test(file)).map((file) => realpathSync(file));
}

/** Of `x.ts` and `x.js`, keeps the one in the caller's language. Loading both would declare each tool twice. */
export function withoutTwins(files: string[], caller: string): string[] {
  const all = new Set(files);
  const [kept, dropped] = caller.endsWith('ts') ? ['ts', 'js'] : ['js', 'ts'];
  return [...all].filter((file) => !(file.endsWith(dropped) && all.has(file.slice(0, -2) + kept))).sort();
}

/** The nearest folder above a file that has a `package.json`, or else the root. */
export function packageOf(file: string): string {
  const folder = dirname(file);
  return folder === file || existsSync(join(folder, 'package.json')) ? folder : packageOf(folder);
}

/** Whether this file started the process. `process.argv[1]` may lack its extension. */
export function isEntryFile(file: string): boolean {
  const started = process.argv[1];
  return (
    started !== undefined &&
    [started, started + extname(file)].some((path) => existsSync(path) && realpathSync(path) === file)
  );
}

/** An entry's files and folders. The part of the path that exists is literal, so brackets in it are not a glob. */
function rootsOf(entry: string, base: string): string[] {
  const steps = entry.split(/[/\\]/);
  const pathOf = (count: number): string =>
    resolve(base, steps.slice(0, count).join('/') || (isAbsolute(entry) ? '/' : '.'));
  let literal = steps.length;
  while (literal > 0 && !existsSync(pathOf(literal))) literal--;
  const cwd = pathOf(literal);
  const pattern = steps.slice(literal).join('/');
  if (!pattern) return [cwd];
  const { globSync, isDynamicPattern } = sourcePackages.loadTinyglobby();
  if (isDynamicPattern(pattern)) {
    // `*.tools.ts` is `*.tools.js` once built.
    return globSync(pattern.replace(/\.[jt]s$/, '.{js,ts}'), {
      cwd,
      absolute: true,
      onlyFiles: false,
      expandDirectories: false,
      ignore: SKIPPED_FOLDERS.map((name) => `**/${name}/**`),
    });
  }
  // The entry may name a file as an import does: without an extension, or with `.js` for `.ts` or the reverse.
  const stem = pattern.replace(SOURCE, '');
  return statSync(cwd).isDirectory()
    ? readdirSync(cwd)
        .filter((name) => SOURCE.test(name) && name.replace(SOURCE, '') === stem)
        .map((name) => resolve(cwd, name))
    : [];
}
