import { unescape } from 'node:querystring';
import { MIMEType } from 'node:util';
import { RecentMap } from './collections.js';

/** What `Content-Type` and `Content-Disposition` say about a file. */
export interface FileLabel {
  /** The MIME type, in lower case and without parameters. */
  readonly type?: string;
  readonly charset?: string;
  readonly name?: string;
  /** Whether it is an attachment, or has a file name. */
  readonly isDownload?: boolean;
}

const ENCODED_NAME = /\bfilename\*\s*=\s*utf-8'[^']*'([^;\s]+)/i;
const PLAIN_NAME = /\bfilename\s*=\s*(?:"([^"]*)"|([^;\s]+))/i;

/** The labels of files that tools have returned, keyed by their bytes, as only those pass through interceptors. */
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

/** Parsed content types. An app has only a few, and would otherwise parse the same one for every response. */
const typeLabels = new RecentMap<string, FileLabel>(64);

function typeLabelOf(contentType: string): FileLabel {
  let label = typeLabels.get(contentType);
  if (label) return label;
  const mime = /^\s*[\w.+-]+\/[\w.+-]+\s*(;|$)/.test(contentType) ? new MIMEType(contentType) : undefined;
  label = { type: mime?.essence, charset: mime?.params.get('charset') ?? undefined };
  typeLabels.set(contentType, label);
  return label;
}
