import jsonc, { type ParseError } from 'jsonc-parser';

/** Reads JSON as editors save it: with comments and trailing commas, in UTF-8 or UTF-16. */
export function parseConfig(bytes: Buffer): unknown {
  const text = decode(bytes);
  const errors: ParseError[] = [];
  const tree = jsonc.parseTree(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first && tree) return jsonc.getNodeValue(tree);
  // The place only: the text around it may be a secret.
  const lines = text.slice(0, first?.offset).split(/\r\n?|\n/);
  const problem = first
    ? jsonc
        .printParseErrorCode(first.error)
        .replace(/\B[A-Z]/g, ' $&')
        .toLowerCase()
    : 'no value';
  throw new Error(
    `broken JSON at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ${problem}.`,
  );
}

function decode(bytes: Buffer): string {
  // Without a byte order mark, the zero half of the first character tells.
  const [first, second] = bytes;
  const encoding =
    first === 0xfe || first === 0 ? 'utf-16be' : first === 0xff || second === 0 ? 'utf-16le' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error('it is neither UTF-8 nor UTF-16. Save it as UTF-8.');
  }
}
