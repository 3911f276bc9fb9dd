import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, extname, join, resolve } from 'node:path';
import { namesIn, type SourceNames } from './source-names.js';

const MODULE_LISTS = ['providers', 'controllers'];
const EXTENSION = /(\/index)?\.[cm]?[jt]s$|\/index$/;

/** A class that the scan has found. */
export interface FoundClass {
  readonly name: string;
  readonly file: string;
}

/**
 * Tells which modules of the source list a class. It reads their text, since to load a module that the app has left out
 * would run that module's set-up.
 */
export class ModuleListings {
  private readonly texts = new Map<string, string>();
  private readonly parsed = new Map<string, SourceNames>();
  private readonly modules: { file: string; names: Set<string> }[];

  constructor(files: readonly string[]) {
    for (const file of files) this.texts.set(file, readFileSync(file, 'utf8'));
    this.modules = files
      .filter(
        (file) =>
          /\b(providers|controllers)\b/.test(this.textOf(file)) &&
          /Module\b|\bmodule\s*:/.test(this.textOf(file)),
      )
      .map((file) => ({ file, names: this.listedIn(file) }));
  }

  /** The file of a module that lists the class. `hasNamesake` says that the app has another class of that name. */
  listerOf(found: FoundClass, hasNamesake: boolean): string | undefined {
    const declares = (file: string): boolean => this.namesOf(file).classes.has(found.name);
    return this.modules.find(({ file, names }) => {
      const imported = this.importsOf(file, this.namesOf(file).specifiers);
      if (names.has(found.name))
        return (
          [file, ...imported].includes(found.file) || !(hasNamesake || [file, ...imported].some(declares))
        );
      // A default export, or all that a file exports, as in `Object.values(tools)`.
      const whole = [...this.namesOf(file).bindings].flatMap(([name, specifier]) =>
        names.has(name) ? [specifier] : [],
      );
      return this.importsOf(file, whole).some((target) => this.passesOn(target, found.file));
    })?.file;
  }

  /** The names in a module's lists, and in the constants that those name. */
  private listedIn(file: string): Set<string> {
    const { mentions, specifiers } = this.namesOf(file);
    // What it imports may lie outside the scanned folders.
    for (const imported of this.importsOf(file, specifiers)) this.textOf(imported);
    const names = new Set(MODULE_LISTS.flatMap((list) => [...mentions.get(list)]));
    // A set's iterator also visits what is added on the way.
    for (const name of names) {
      const own = [...mentions.get(name)];
      for (const mentioned of own.length > 0 ? own : this.mentionedElsewhere(name)) names.add(mentioned);
    }
    return names;
  }

  private mentionedElsewhere(name: string): string[] {
    if (MODULE_LISTS.includes(name)) return [];
    const defines = new RegExp(`\\b${name.replaceAll('$', '\\$')}\\s*(:[^=\\n]*)?=\\s*[[{]`);
    return [...this.texts].flatMap(([file, text]) =>
      text.includes(name) && defines.test(text) ? [...this.namesOf(file).mentions.get(name)] : [],
    );
  }

  /** Whether a file is the wanted one, or a barrel that leads to it. */
  private passesOn(file: string, wanted: string, seen = new Set<string>()): boolean {
    if (file === wanted) return true;
    const { classes, specifiers } = this.namesOf(file);
    if (seen.has(file) || classes.size > 0) return false;
    seen.add(file);
    return this.importsOf(file, specifiers).some((next) => this.passesOn(next, wanted, seen));
  }

  private importsOf(file: string, specifiers: readonly string[]): string[] {
    return specifiers.flatMap((specifier) => {
      const stem = resolve(dirname(file), specifier.replace(EXTENSION, ''));
      const candidates = [extname(file), '.js', '.ts', '.mjs', '.cjs'].flatMap((extension) => [
        stem + extension,
        join(stem, `index${extension}`),
      ]);
      const target = candidates.find((path) => existsSync(path));
      return target ? realpathSync(target) : [];
    });
  }

  private textOf(file: string): string {
    if (!this.texts.has(file)) this.texts.set(file, readFileSync(file, 'utf8'));
    return this.texts.get(file) as string;
  }

  private namesOf(file: string): SourceNames {
    if (!this.parsed.has(file)) this.parsed.set(file, namesIn(this.textOf(file), MODULE_LISTS));
    return this.parsed.get(file) as SourceNames;
  }
}
