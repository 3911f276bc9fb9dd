/** Scripts that put no space between words, and Korean, whose words carry their endings. */
const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}`;
const LETTER = String.raw`[\p{L}\p{M}\p{N}]`;
const RUNS = new RegExp(`((?:(?=[${UNSPACED}])${LETTER})+)|(?:(?![${UNSPACED}])${LETTER})+`, 'gu');
/** The parts of `getHTTPStatus`, `userIDs` and `1password`. */
const PARTS = /\p{Lu}{2,}s(?!\p{Ll})|\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\p{N}+/gu;
const ACCENTS = /[\u0300-\u036f]/g;
const HAN = /\p{sc=Han}/u;
/** Anything longer is a hash or an encoded file. */
const MAX_WORD_LENGTH = 64;

/** English words that hold a sentence together, and say nothing of its subject. */
const STOP_WORDS = new Set(
  `a about again also am an and any are as at be because been being both but by can could d did do does doing each
  for from had has have having he her here him his how i if in into is it its just ll m me might more most must my
  myself no nor not of on only or other our own please re s same shall she should so some such t than that the their
  them then there these they this those through to too until us ve very was we were what when where whether which
  while who whom why will with would you your`.split(/\s+/),
);

/**
 * The terms by which a text is indexed or searched for. A name in camel case counts as its parts and as a whole, so
 * that "GitHub" is found by "github". Text without spaces counts as each pair of characters, which needs no dictionary.
 */
export function termsOf(text: string, stem: (word: string) => string): string[] {
  const terms: string[] = [];
  const plain = text.normalize('NFKD').replace(ACCENTS, '').normalize('NFC');
  for (const [run, unspaced] of plain.matchAll(RUNS)) {
    if (unspaced) terms.push(...pairsOf([...run]));
    else if (run.length <= MAX_WORD_LENGTH) terms.push(...wordsOf(run).map(stem));
  }
  return terms;
}

function wordsOf(run: string): string[] {
  const parts = run.match(PARTS) ?? [];
  const words = parts.length > 1 ? [run, ...parts.filter((part) => part.length > 1)] : [run];
  return words.map((word) => word.toLowerCase()).filter((word) => !STOP_WORDS.has(word));
}

/** A Chinese character is often a word by itself, too. */
function pairsOf(characters: string[]): string[] {
  if (characters.length === 1) return characters;
  const pairs = characters.slice(1).map((character, index) => characters[index] + character);
  return [...pairs, ...characters.filter((character) => HAN.test(character))];
}
