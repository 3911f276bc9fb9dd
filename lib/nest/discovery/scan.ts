import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Type } from '@nestjs/common';
import { assertInternal, messageOf } from '../../support/errors.js';
import { declarationsOf, isMarkedItself } from '../decorators.js';
import sourcePackages from '../source-packages.cjs';
import { ModuleListings } from './module-listings.js';
import {
  isEntryFile,
  moduleFiles,
  packageOf,
  sourceFiles,
  sourceTextOf,
  withoutTwins,
} from './source-files.js';
import { staleOutputs } from './stale-output.js';

export interface ScanResult {
  readonly classes: Type[];
  /** Classes that seem to have `@Tool` methods and no `@EnableTool`, with their files. */
  readonly unmarked: Map<string, string>;
  /**
   * For each class, the file of a module in the source that lists it, whether the app has that module or not.
   * `hasNamesake` says whether the app has another class of the same name.
   */
  listersOf?(types: readonly Type[], hasNamesake: (type: Type) => boolean): (string | undefined)[];
  /** The loaded files whose source is gone, each with the path of that source. */
  readonly stale?: Map<string, string>;
}

/** Loads the files under `basePackages` that declare an `@EnableTool` class, and no others. */
export async function scanSources(
  basePackages: readonly string[],
  caller: string,
  load: (file: string) => unknown = loadFile,
): Promise<ScanResult> {
  const base = dirname(caller);
  const files = basePackages.flatMap((entry) => {
    const found = sourceFiles(entry, base);
    if (found.length > 0) return found;
    throw new Error(
      `basePackages: "${entry}" matches no source file at ${resolve(base, entry)}. Paths are relative to ${caller}. In a bundled app, set basePackages to false and list the tool classes as providers.`,
    );
  });

  const classes = new Map<Type, string>();
  const loaded: string[] = [];
  const unmarked = new Map<string, string>();
  const scanned = withoutTwins(basePackages.length > 0 ? files : sourceFiles('.', base), caller);
  const texts = new Map<string, string>();
  for (const file of scanned) {
    const { toolClasses, startsApp, unmarkedClasses } = readSource(sourceTextOf(file, texts));
    if (startsApp || toolClasses + unmarkedClasses.length === 0 || isEntryFile(file)) continue;
    for (const name of unmarkedClasses) unmarked.set(name, file);
    if (toolClasses === 0) continue;
    loaded.push(file);
    for (const type of await exportedClasses(file, toolClasses, load)) {
      if (isMarkedItself(type)) classes.set(type, file);
      else unmarked.set((type as Type).name, file);
    }
  }
  const listersOf: ScanResult['listersOf'] = (types, hasNamesake) => {
    let listings: ModuleListings | undefined;
    const listers = types.map((type) => {
      listings ??= new ModuleListings(
        withoutTwins([...scanned, ...moduleFiles(base, loaded)], caller),
        texts,
      );
      return listings.listerOf(type.name, classes.get(type) as string, hasNamesake(type));
    });
    // The scan's result lives as long as the app, and must not keep the text of every file.
    texts.clear();
    return listers;
  };
  return { classes: [...classes.keys()], listersOf, unmarked, stale: staleOutputs(loaded, caller) };
}

/** A file's exported classes with `@EnableTool` or `@Tool`. Throws if fewer than `expected` have `@EnableTool`. */
async function exportedClasses(
  file: string,
  expected: number,
  load: (file: string) => unknown,
): Promise<unknown[]> {
  let exported: unknown;
  try {
    exported = await load(file);
  } catch (error) {
    throw new Error(`The scan could not load ${file}: ${messageOf(error)}`, { cause: error });
  }
  const values = [...new Set([exported, ...Object.values(exported ?? {})])];
  if (values.filter(isMarkedItself).length >= expected)
    return values.filter((value) => isMarkedItself(value) || declarationsOf(value).length > 0);
  throw new Error(
    `${file} has an @EnableTool class that it does not export. Export it, so that it can become a provider.`,
  );
}

/** What the scan learns from a file's text, without running it. */
export interface SourceFacts {
  /** How many top-level classes it decorates with `@EnableTool`. */
  toolClasses: number;
  /** It starts an app, so loading it would start another. */
  startsApp: boolean;
  /** Its classes, if it uses `@Tool` but not `@EnableTool`. */
  unmarkedClasses: string[];
}

/** Reads TypeScript source, or its output from tsc, SWC or esbuild. Comments and strings are ignored. */
export function readSource(text: string): SourceFacts {
  const facts: SourceFacts = { toolClasses: 0, startsApp: false, unmarkedClasses: [] };
  if (!/\b(Enable)?Tool\b/.test(text)) return facts;

  const tokens = [...sourcePackages.tokensOf(text)];
  const names = new Set(['EnableTool']);
  const open: string[] = [];
  const classes = new Set<string>();
  let usesTool = false;

  tokens.forEach((token, index) => {
    const next = tokens[index + 1];
    // Compiled to CommonJS, a call reads `(0, library.EnableTool)(…)`.
    const called = next === '(' || (next === ')' && tokens[index + 2] === '(');
    const decorates = (): boolean =>
      called &&
      (tokens[index - 1] === '@' ||
        tokens[index - 3] === '@' ||
        open.findLast((sign) => sign !== '(') === '[');

    if (token === '{' || token === '[' || token === '(') open.push(token);
    else if (token === '}' || token === ']' || token === ')') open.pop();
    else if (token === 'EnableTool' && (next === 'as' || next === ':')) names.add(tokens[index + 2] ?? token);
    else if (names.has(token) && !open.includes('{') && decorates()) facts.toolClasses++;
    else if (token === 'Tool' && decorates()) usesTool = true;
    else if (token === 'class' && next && tokens[index - 1] !== 'abstract' && /^[A-Z]/.test(next))
      classes.add(next);
    else if ((token === 'NestFactory' && next === '.') || (token === 'bootstrapStdio' && called))
      facts.startsApp = true;
  });
  if (usesTool && !tokens.includes('EnableTool')) facts.unmarkedClasses = [...classes];
  return facts;
}

interface Vitest {
  importActual(path: string): Promise<unknown>;
}

/** Loads a file as the app's own imports do. Any other way yields a second copy of its classes. */
export async function loadFile(file: string): Promise<unknown> {
  const { __vitest_mocker__: mocker } = globalThis as {
    __vitest_mocker__?: { importActual(path: string, importer: string): Promise<unknown> };
  };
  const vitest = (globalThis as { vi?: Vitest }).vi;
  if (vitest) return vitest.importActual(file);
  if (mocker || '__vitest_worker__' in globalThis) {
    const part = "__vitest_mocker__.importActual (unless Vitest's globals option is on)";
    assertInternal(typeof mocker?.importActual === 'function', 'vitest', part);
    return mocker.importActual(file, file);
  }
  if (!isEsModule(file)) return createRequire(file)(file);
  return import(/* webpackIgnore: true */ /* @vite-ignore */ pathToFileURL(file).href);
}

function isEsModule(file: string): boolean {
  if (/\.[cm][jt]s$/.test(file)) return /\.m[jt]s$/.test(file);
  const manifest = join(packageOf(file), 'package.json');
  return existsSync(manifest) && /"type"\s*:\s*"module"/.test(readFileSync(manifest, 'utf8'));
}
