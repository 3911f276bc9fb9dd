import mimeTypes from 'mime-types';
import { WITHHELD } from '../call/app-credential.js';
import type { Call } from '../call/call.js';
import type { KeptFile } from '../call/kept-results.js';
import { isObject, withoutNulls } from '../support/json.js';
import { DATA_URL } from '../tool/content-blocks.js';
import { Unsendable } from './parameter-styles.js';
import { HOLDS_MARKER } from './withheld-secrets.js';

export interface ArgumentFile {
  readonly name?: string;
  readonly type: string;
  readonly bytes: Buffer;
}

const SOURCES = ['text', 'base64', 'result'] as const;
const KEYS: readonly string[] = ['name', 'type', ...SOURCES];
const MEDIA_TYPE = /^[\w.+-]+\/[\w.+-]+( *;[ -~]*)?$/;
const HOW =
  'is a file, so it must be { name, text }, { name, base64 } or { result }, with an optional type. A URL or a path is not read';

/** Reads a file argument, or rejects with `Unsendable`. `usualType` is for a file whose name does not tell its type. */
export async function readFileArgument(
  value: unknown,
  call: Call,
  needsName: boolean,
  usualType = '',
): Promise<ArgumentFile> {
  const fields = isObject(value) ? withoutNulls(value) : {};
  const isWellFormed = Object.entries(fields).every(
    ([key, text]) => KEYS.includes(key) && typeof text === 'string',
  );
  const given = fields as Partial<Record<string, string>>;
  // A model that has to fill in every field leaves those empty that it has no use for.
  const filled = SOURCES.filter((key) => given[key]);
  const [source = SOURCES.find((key) => key in given)] = filled;
  if (!isWellFormed || !source || filled.length > 1) throw new Unsendable(HOW);
  if (given.type && !MEDIA_TYPE.test(given.type))
    throw new Unsendable('has a type that is no media type, such as image/png');

  const file = await contentOf(source, given[source] as string, call);
  const name = given.name || file.name;
  if (needsName && !name) throw new Unsendable('needs a name, such as report.csv');
  const otherwise = source === 'text' ? 'text/plain' : 'application/octet-stream';
  const type = [given.type, file.type, mimeTypes.lookup(name ?? ''), usualType, otherwise].find(
    (one) => one && MEDIA_TYPE.test(one),
  ) as string;
  return { name, type, bytes: file.bytes };
}

async function contentOf(source: (typeof SOURCES)[number], text: string, call: Call): Promise<KeptFile> {
  if (source === 'text') return { bytes: Buffer.from(text) };
  if (source === 'base64') {
    const [prefix = '', type] = DATA_URL.exec(text) ?? [];
    const digits = text.slice(prefix.length).replace(/\s+|={1,2}\s*$/g, '');
    // Node skips what is not base64, and would send a damaged file.
    if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1) throw new Unsendable('has invalid base64');
    return { type, bytes: Buffer.from(digits, 'base64') };
  }
  const kept = await call.runtime.keptResults?.fileOf(text, call.options);
  if (!kept) throw new Unsendable('names a result that has expired, or belongs to another user');
  if (kept.bytes.includes(WITHHELD)) throw new Unsendable(HOLDS_MARKER);
  return kept;
}
