import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Type } from '@nestjs/common';
import { messageOf } from '../../support/errors.js';
import { declarationsOf, isMarkedItself } from '../method.metadata.js';
import { loadFile } from './load-file.js';
import { ModuleListings } from './module-listings.js';
import { isEntryFile, moduleFiles, sourceFiles, withoutTwins } from './source-files.js';
import { readSource } from './source-text.js';
import { staleOutputs } from './stale-output.js';

export interface ScanResult {
  readonly classes: Type[];
  /** Classes that seem to have `@Tool` methods and no `@EnableTool`, with their files. */
  readonly unmarked: Map<string, string>;
  /** For each class, the file of a module that lists it, whether the app has that module or not. It reads the source. */
  listersOf?(types: readonly Type[], hasNamesake: (type: Type) => boolean): (string | undefined)[];
  /** The loaded files whose source is gone, each with the path of that source. */
  readonly stale?: Map<string, string>;
}

/** Loads the files under `basePackages` that declare an `@EnableTool` class, and no others. */
export async function scan(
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
  for (const file of scanned) {
    const { toolClasses, startsApp, unmarkedClasses } = readSource(readFileSync(file, 'utf8'));
    if (startsApp || toolClasses + unmarkedClasses.length === 0 || isEntryFile(file)) continue;
    for (const name of unmarkedClasses) unmarked.set(name, file);
    if (toolClasses > 0) loaded.push(file);
    for (const type of toolClasses > 0 ? await exportedClasses(file, toolClasses, load) : []) {
      if (isMarkedItself(type)) classes.set(type, file);
      else unmarked.set((type as Type).name, file);
    }
  }
  const listersOf: ScanResult['listersOf'] = (types, hasNamesake) => {
    if (types.length === 0) return [];
    // Not kept, since it holds the text of every file, and the scan's result lives as long as the app.
    const listings = new ModuleListings(withoutTwins([...scanned, ...moduleFiles(base, loaded)], caller));
    return types.map((type) =>
      listings.listerOf({ name: type.name, file: classes.get(type) as string }, hasNamesake(type)),
    );
  };
  return { classes: [...classes.keys()], listersOf, unmarked, stale: staleOutputs(loaded, caller) };
}

/**
 * Loads a file, and returns its exported classes that have `@EnableTool` or `@Tool` methods. Throws if it exports
 * fewer `@EnableTool` classes than `expected`.
 */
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
