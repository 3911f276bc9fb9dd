import { existsSync, realpathSync } from 'node:fs';
import { dirname, extname, join, resolve } from 'node:path';
import { SetMap } from '../../support/collections.js';
import sourcePackages from '../source-packages.cjs';
import { sourceTextOf } from './source-files.js';

const MODULE_LISTS = ['providers', 'controllers'];
const MODULE_SIGNS = [/\b(providers|controllers)\b/, /Module\b|\bmodule\s*:/];
const EXTENSION = /(\/index)?\.[cm]?[jt]s$|\/index$/;

/** Tells which modules list a class. It reads their text, since loading one that the app leaves out runs its set-up. */
export class ModuleListings {
  /** The files that may define a constant which a module lists: the scanned ones, and what the modules import. */
  private readonly searched: Set<string>;
  private readonly parsed = new Map<string, SourceNames>();
  private readonly modules: { file: string; names: Set<string> }[];

  constructor(
    files: readonly string[],
    private readonly texts: Map<string, string>,
  ) {
    this.searched = new Set(files);
    this.modules = files
      .filter((file) => MODULE_SIGNS.every((sign) => sign.test(sourceTextOf(file, texts))))
      .map((file) => ({ file, names: this.listedIn(file) }));
  }

  /** The file of a module that lists a class. `hasNamesake` says that the app has another class of that name. */
  listerOf(className: string, classFile: string, hasNamesake: boolean): string | undefined {
    const declares = (file: string): boolean => this.namesOf(file).classes.has(className);
    return this.modules.find(({ file, names }) => {
      const reached = [file, ...this.importsOf(file, this.namesOf(file).specifiers)];
      if (names.has(className))
        return reached.includes(classFile) || !(hasNamesake || reached.some(declares));
      // A default export, or all that a file exports, as in `Object.values(tools)`.
      const whole = [...this.namesOf(file).bindings].flatMap(([name, specifier]) =>
        names.has(name) ? [specifier] : [],
      );
      return this.importsOf(file, whole).some((target) => this.leadsTo(target, classFile));
    })?.file;
  }

  /** The names in a module's lists, and in the constants that those name. */
  private listedIn(file: string): Set<string> {
    const { mentions, specifiers } = this.namesOf(file);
    // What it imports may lie outside the scanned folders.
    for (const imported of this.importsOf(file, specifiers)) this.searched.add(imported);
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
    return [...this.searched].flatMap((file) => {
      const text = sourceTextOf(file, this.texts);
      return text.includes(name) && defines.test(text) ? [...this.namesOf(file).mentions.get(name)] : [];
    });
  }

  /** Whether a file is the wanted one, or a barrel that leads to it. */
  private leadsTo(file: string, wanted: string, seen = new Set<string>()): boolean {
    if (file === wanted) return true;
    const { classes, specifiers } = this.namesOf(file);
    if (seen.has(file) || classes.size > 0) return false;
    seen.add(file);
    return this.importsOf(file, specifiers).some((next) => this.leadsTo(next, wanted, seen));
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

  private namesOf(file: string): SourceNames {
    if (!this.parsed.has(file)) this.parsed.set(file, namesIn(sourceTextOf(file, this.texts)));
    return this.parsed.get(file) as SourceNames;
  }
}

/** In a custom provider, these keys name what it needs, and not what it provides. */
const NEEDS = ['inject', 'useExisting', 'useFactory', 'useValue'];
const [OPENING, CLOSING, NAME] = [/^[([{]$/, /^[)\]}]$/, /^[A-Za-z_$][\w$]*$/];
const RELATIVE = /^['"](\.\.?(\/.*)?)['"]$/;

/** The names in one file of TypeScript, or of its output from tsc, SWC or esbuild. */
interface SourceNames {
  /** By the name of a constant or a list, the names that its value mentions. */
  readonly mentions: SetMap<string, string>;
  readonly classes: Set<string>;
  /** The relative paths that it imports. */
  readonly specifiers: string[];
  /** The imported paths, by the local name of their default export or of their namespace. */
  readonly bindings: Map<string, string>;
}

/** Finds what the constants of a file mention, and what its `providers` and `controllers` do. */
function namesIn(text: string): SourceNames {
  const tokens = [...sourcePackages.tokensOf(text)];
  const names: SourceNames = {
    mentions: new SetMap(),
    classes: new Set(),
    specifiers: [],
    bindings: new Map(),
  };
  const note = (name: string, start: number): void => {
    for (const mentioned of namesFrom(tokens, start)) names.mentions.add(name, mentioned);
  };
  tokens.forEach((token, index) => {
    const [next = '', after = ''] = [tokens[index + 1], tokens[index + 2]];
    const [, specifier] = RELATIVE.exec(token) ?? [];
    if (specifier) noteImport(names, specifier, tokens.slice(Math.max(index - 8, 0), index));
    else if (token === 'class') names.classes.add(next);
    else if (next === 'as' && /^[A-Z]/.test(token)) names.mentions.add(after, token);
    else if (next === ':' && MODULE_LISTS.includes(token)) note(token, index + 2);
    // As in `providers.push(SeedTools)`.
    else if (next === '.' && after === 'push') note(token, index + 3);
    else if (['const', 'let', 'var'].includes(tokens[index - 1] ?? '') || tokens[index - 2] === 'exports') {
      const start = index + 1 + tokens.slice(index, index + 12).indexOf('=');
      const first = tokens
        .slice(start, start + 24)
        .find((one) => ['[', '{', '(', ';', 'class', 'exports'].includes(one));
      if (start > index && (first === '[' || first === '{')) note(token, start);
    }
  });
  return names;
}

/** `before` is what leads up to the path, as in `import * as tools from` or `const tools = __importStar(require(`. */
function noteImport({ specifiers, bindings }: SourceNames, specifier: string, before: string[]): void {
  const isRequired = before.at(-2) === 'require';
  if (!isRequired && before.at(-1) !== 'from') return;
  specifiers.push(specifier);
  const name = isRequired ? before[before.lastIndexOf('=') - 1] : before.at(-2);
  if (name && NAME.test(name)) bindings.set(name, specifier);
}

/** The names in the expression that starts at `start`. Of `tools.SeedTools` that is the last, unless it is `default`. */
function namesFrom(tokens: readonly string[], start: number): string[] {
  const names: string[] = [];
  let depth = 0;
  let skipsFrom = Infinity;
  for (let index = start; index < tokens.length; index++) {
    const [token = '', next, after = ''] = tokens.slice(index, index + 3);
    if (OPENING.test(token)) depth++;
    else if (CLOSING.test(token) && --depth < 0) break;
    else if (depth === 0 && [',', ';', 'const', 'let', 'export', '@'].includes(token)) break;
    if (depth < skipsFrom || (depth === skipsFrom && token === ',')) skipsFrom = Infinity;
    const isKey = next === ':' && ['{', ','].includes(tokens[index - 1] ?? '');
    if (isKey && NEEDS.includes(token)) skipsFrom = Math.min(depth, skipsFrom);
    const isNamespace = next === '.' && after !== 'default' && tokens[index + 3] !== '(';
    if (skipsFrom === Infinity && !isKey && !isNamespace && NAME.test(token)) names.push(token);
  }
  return names;
}
