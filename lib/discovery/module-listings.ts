import { readFileSync } from 'node:fs';
import { SetMap } from '../support/set-map.js';
import { tokensOf } from './source-text.js';

const MODULE_LISTS = ['providers', 'controllers'];
/** In a provider's own object, these name what it needs, and not what it provides. */
const NEEDS = ['inject', 'useExisting', 'useFactory', 'useValue'];
const [OPENING, CLOSING] = [/^[([{]$/, /^[)\]}]$/];

/** By the name of a variable or a property, the names that its value mentions. */
type Mentions = SetMap<string, string>;

/**
 * Which file of the source has a module that lists a class, by the class's name. It reads their text, since to load a
 * module that the app has left out would run that module's set-up.
 */
export function moduleListings(files: readonly string[]): Map<string, string> {
  const read = files.flatMap((file) => {
    const text = readFileSync(file, 'utf8');
    const isModule = /\bModule\)?\s*\(/.test(text);
    // A module may take its providers from an array that another file exports.
    return isModule || /=\s*\[/.test(text) ? [{ file, text, isModule }] : [];
  });
  const parsed = new Map<string, Mentions>();
  const mentionsOf = ({ file, text }: (typeof read)[number]): Mentions =>
    parsed.get(file) ?? (parsed.set(file, mentionsIn(tokensOf(text))).get(file) as Mentions);
  const elsewhere = (name: string): string[] => {
    const defines = new RegExp(`\\b${name.replaceAll('$', '\\$')}\\s*(:[^=\\n]*)?=\\s*\\[`);
    return read.flatMap((other) =>
      !other.isModule && other.text.includes(name) && defines.test(other.text)
        ? [...mentionsOf(other).get(name)]
        : [],
    );
  };

  const listings = new Map<string, string>();
  for (const source of read.filter(({ isModule }) => isModule)) {
    const own = mentionsOf(source);
    const names = new Set(MODULE_LISTS.flatMap((list) => [...own.get(list)]));
    // A set's iterator also visits what is added on the way.
    for (const name of names) {
      const local = [...own.get(name)];
      for (const mentioned of local.length > 0 ? local : elsewhere(name)) names.add(mentioned);
      listings.set(name, source.file);
    }
  }
  return listings;
}

function mentionsIn(tokens: readonly string[]): Mentions {
  const mentions: Mentions = new SetMap();
  tokens.forEach((token, index) => {
    const [next, after = ''] = [tokens[index + 1], tokens[index + 2]];
    if (next === 'as' && /^[A-Z]/.test(token)) mentions.add(after, token);
    const start = MODULE_LISTS.includes(token) && next === ':' ? index + 2 : valueOfVariableAt(tokens, index);
    if (start !== undefined) for (const name of namesFrom(tokens, start)) mentions.add(token, name);
    // As in `providers.push(SeedTools)`.
    if (next === '.' && after === 'push')
      for (const name of namesFrom(tokens, index + 3)) mentions.add(token, name);
  });
  return mentions;
}

/** Where the value starts, if the token is a variable that is given one with an array in it. */
function valueOfVariableAt(tokens: readonly string[], index: number): number | undefined {
  const isDeclared =
    ['const', 'let', 'var'].includes(tokens[index - 1] ?? '') || tokens[index - 2] === 'exports';
  if (!isDeclared) return undefined;
  const start = index + 1 + tokens.slice(index, index + 12).indexOf('=');
  const head = tokens.slice(start, start + 24);
  const first = head.find((token) => ['[', '{', '(', ';', 'class', 'exports'].includes(token));
  return start > index && first === '[' ? start : undefined;
}

/** The names in the expression that starts at `start`. */
function namesFrom(tokens: readonly string[], start: number): string[] {
  const names: string[] = [];
  let depth = 0;
  let skipsFrom = Infinity;
  for (let index = start; index < tokens.length; index++) {
    const token = tokens[index] as string;
    if (OPENING.test(token)) depth++;
    else if (CLOSING.test(token) && --depth < 0) break;
    else if (depth === 0 && [',', ';', 'const', 'let', 'export', '@'].includes(token)) break;
    if (depth < skipsFrom || (depth === skipsFrom && token === ',')) skipsFrom = Infinity;
    const isKey = tokens[index + 1] === ':' && ['{', ','].includes(tokens[index - 1] ?? '');
    if (isKey && NEEDS.includes(token)) skipsFrom = Math.min(depth, skipsFrom);
    if (skipsFrom === Infinity && !isKey && /^[A-Za-z_$][\w$]*$/.test(token)) names.push(token);
  }
  return names;
}
