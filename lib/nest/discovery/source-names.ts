import { SetMap } from '../../support/set-map.js';
import { tokensOf } from './source-text.js';

/** In a provider's own object, these name what it needs, and not what it provides. */
const NEEDS = ['inject', 'useExisting', 'useFactory', 'useValue'];
const [OPENING, CLOSING, NAME] = [/^[([{]$/, /^[)\]}]$/, /^[A-Za-z_$][\w$]*$/];
const RELATIVE = /^['"](\.\.?(\/.*)?)['"]$/;

/** How the names in one file hang together. It reads TypeScript, and its output from tsc, SWC or esbuild. */
export interface SourceNames {
  /** By the name of a constant or a list, the names that its value mentions. */
  readonly mentions: SetMap<string, string>;
  readonly classes: Set<string>;
  /** The relative paths that it imports. */
  readonly specifiers: string[];
  /** Those paths, by the name that stands for their default export or for all of their exports. */
  readonly bindings: Map<string, string>;
}

/** `lists` are the properties whose values count as well as those of constants. */
export function namesIn(text: string, lists: readonly string[]): SourceNames {
  const tokens = tokensOf(text);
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
    else if (next === ':' && lists.includes(token)) note(token, index + 2);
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
