import { unescape } from 'node:querystring';
import { MIMEType } from 'node:util';
import { RecentMap } from './collections.js';

/** What the headers of a response say of its bytes. */
export interface FileLabel {
  /** In lower case, and without parameters. */
  readonly type?: string;
  readonly charset?: string;
  readonly name?: string;
  /** It is meant to be saved, or has a name to be saved under. */
  readonly isDownload?: boolean;
}

const ENCODED_NAME = /\bfilename\*\s*=\s*utf-8'[^']*'([^;\s]+)/i;
const PLAIN_NAME = /\bfilename\s*=\s*(?:"([^"]*)"|([^;\s]+))/i;

/** The labels of the files that tools have returned, by their bytes. Interceptors see only the bytes. */
export const fileLabels = new WeakMap<object, FileLabel>();

/** Reads a `Content-Type` and a `Content-Disposition`. */
export function fileLabelOf(contentType: unknown, disposition: unknown): FileLabel {
  const label = typeLabelOf(String(contentType));
  if (!disposition) return label;
  const encoded = ENCODED_NAME.exec(String(disposition))?.[1];
  const [, quoted, bare] = PLAIN_NAME.exec(String(disposition)) ?? [];
  const name = encoded ? unescape(encoded) : quoted || bare;
  return { ...label, name, isDownload: name !== undefined || /^\s*attachment/i.test(String(disposition)) };
}

/** An app has few types, and a route gives the same one with every response. */
const typeLabels = new RecentMap<string, FileLabel>(64);

function typeLabelOf(contentType: string): FileLabel {
  let label = typeLabels.get(contentType);
  if (label) return label;
  const mime = /^\s*[\w.+-]+\/[\w.+-]+\s*(;|$)/.test(contentType) ? new MIMEType(contentType) : undefined;
  label = { type: mime?.essence, charset: mime?.params.get('charset') ?? undefined };
  typeLabels.set(contentType, label);
  return label;
}
