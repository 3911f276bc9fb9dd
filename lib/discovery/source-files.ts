import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { extname, isAbsolute, resolve } from 'node:path';
import { globSync, isDynamicPattern } from 'tinyglobby';

const SOURCE = /\.[cm]?[jt]s$/;
const NEVER = /\.d\.[cm]?ts$|\.(\w+-)?(spec|test)\.[cm]?[jt]s$/;
const SKIPPED_FOLDERS = ['**/node_modules/**', '**/__tests__/**', '**/__mocks__/**'];

/** The source files that one `basePackages` entry names, by their real paths. */
export function sourceFiles(entry: string, base: string): string[] {
  const found = rootsOf(entry, base).flatMap((root) =>
    statSync(root).isDirectory()
      ? globSync('**', { cwd: root, absolute: true, ignore: SKIPPED_FOLDERS })
      : [root],
  );
  return found.filter((file) => SOURCE.test(file) && !NEVER.test(file)).map((file) => realpathSync(file));
}

/** Where a source and its build output lie side by side, the one in the caller's language is the one that runs. */
export function withoutTwins(files: string[], caller: string): string[] {
  const all = new Set(files);
  const [kept, dropped] = caller.endsWith('ts') ? ['ts', 'js'] : ['js', 'ts'];
  return [...all].filter((file) => !(file.endsWith(dropped) && all.has(file.slice(0, -2) + kept))).sort();
}

/** The file that started the process. `process.argv[1]` may lack its extension. */
export function isEntryFile(file: string): boolean {
  const started = process.argv[1];
  return (
    started !== undefined &&
    [started, started + extname(file)].some((path) => existsSync(path) && realpathSync(path) === file)
  );
}

/** The part of a path that exists is taken literally, so brackets in a project's path are no pattern. */
function rootsOf(entry: string, base: string): string[] {
  const steps = entry.split(/[/\\]/);
  const pathOf = (count: number): string =>
    resolve(base, steps.slice(0, count).join('/') || (isAbsolute(entry) ? '/' : '.'));
  let literal = steps.length;
  while (literal > 0 && !existsSync(pathOf(literal))) literal--;
  const cwd = pathOf(literal);
  const pattern = steps.slice(literal).join('/');
  if (!pattern) return [cwd];
  if (isDynamicPattern(pattern)) {
    // `*.tools.ts` is `*.tools.js` once built.
    return globSync(pattern.replace(/\.[jt]s$/, '.{js,ts}'), {
      cwd,
      absolute: true,
      onlyFiles: false,
      expandDirectories: false,
      ignore: SKIPPED_FOLDERS,
    });
  }
  // A file named as an import would name it: without its extension, or with that of the other language.
  const stem = pattern.replace(SOURCE, '');
  return statSync(cwd).isDirectory()
    ? readdirSync(cwd)
        .filter((name) => SOURCE.test(name) && name.replace(SOURCE, '') === stem)
        .map((name) => resolve(cwd, name))
    : [];
}
