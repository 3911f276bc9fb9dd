import { randomUUID } from 'node:crypto';
import type { Call } from '../call/call.js';
import { invalidArguments } from '../call/operation.js';
import { isObject, type JsonObject } from '../support/json.js';
import { writeField, writePairs } from './field-writer.js';
import type { ArgumentFile } from './file-argument.js';
import {
  holdsFiles,
  type HttpFields,
  type HttpOperation,
  isFile,
  kindOf,
  MULTIPART,
} from './http-operation.js';
import { asData, notEmpty, pairsOf } from './parameter-styles.js';

/** A body, or one part of it, with its `Content-Type`. */
export interface Content {
  readonly type: string;
  readonly bytes: Buffer;
}

type JsonWriter = (value: unknown) => string;

const JSON_TYPE = 'application/json';

/** Writes a body in its declared type. Returns a promise only if it may have a file. */
export function writeBody(
  { body: { mediaType, whole } = {}, fields }: HttpOperation,
  value: unknown,
  call: Call,
  jsonText: JsonWriter,
): Content | Promise<Content> {
  // A range, such as `image/*`, is nothing to send.
  const type = mediaType?.includes('*') ? undefined : mediaType;
  if (isFile(whole))
    return fileIn('body', value, call, false).then((file) => ({ ...file, type: type ?? file.type }));
  if (mediaType === undefined) {
    return typeof value === 'string'
      ? { type: 'text/plain; charset=utf-8', bytes: Buffer.from(value) }
      : { type: `${JSON_TYPE}; charset=utf-8`, bytes: Buffer.from(jsonText(value)) };
  }
  const kind = kindOf(mediaType);
  if (kind === 'json') return { type: type ?? JSON_TYPE, bytes: Buffer.from(jsonText(value)) };
  if (kind === 'text' && typeof value === 'string')
    return { type: withCharset(type ?? 'text/plain', value), bytes: Buffer.from(value) };
  if (kind === 'text' || !isObject(value)) {
    const message = `is sent as ${mediaType}, so it must be ${kind === 'text' ? 'text' : 'an object'}`;
    throw invalidArguments(call, [{ path: ['body'], message }]);
  }
  if (kind === 'multipart') return multipartOf(type ?? MULTIPART, value, fields.body, call, jsonText);
  return { type: mediaType, bytes: Buffer.from(writePairs(value, fields.body, call).text) };
}

/** Some servers compare the whole `Content-Type`, and others read text with no charset as Latin-1. */
function withCharset(type: string, text: string): string {
  return Buffer.byteLength(text) === text.length || /charset=/i.test(type) ? type : `${type}; charset=utf-8`;
}

/**
 * Not through `FormData`, which turns each line break in a field into CRLF, and cannot give a field a type without
 * making it a file. The files come last, since a streaming handler sees only the fields before its file.
 */
async function multipartOf(
  mediaType: string,
  values: JsonObject,
  fields: HttpFields,
  call: Call,
  jsonText: JsonWriter,
): Promise<Content> {
  const boundary = `tool-${randomUUID()}`;
  const part = (name: string, content: string | Buffer, type?: string, fileName?: string): Buffer[] => {
    const file = fileName === undefined ? '' : `; filename=${quoted(fileName)}`;
    const head = `Content-Disposition: form-data; name=${quoted(name)}${file}${type ? `\r\nContent-Type: ${type}` : ''}`;
    return [`--${boundary}\r\n${head}\r\n\r\n`, content, '\r\n'].map((piece) =>
      typeof piece === 'string' ? Buffer.from(piece) : piece,
    );
  };
  const [texts, files]: [Buffer[][], Buffer[][]] = [[], []];
  for (const [name, given] of Object.entries(values)) {
    const [value, field] = [asData(given), fields.get(name)];
    if (field && holdsFiles(field)) {
      for (const item of [value ?? []].flat()) {
        const file = await fileIn(name, item, call, true, field.contentType);
        files.push(part(name, file.bytes, file.type, file.name));
      }
    } else if ((field?.style ?? field?.explode) !== undefined) {
      for (const [key, text, delimiter] of writeField(name, call, () =>
        notEmpty(pairsOf(name, value, field)),
      ))
        texts.push(part(key, [text].flat().join(delimiter)));
    } else {
      const isJson = kindOf(field?.contentType ?? '') === 'json';
      const items = Array.isArray(value) && !isJson ? (value as unknown[]) : [value];
      for (const item of writeField(name, call, () => notEmpty(items))) {
        const isData = isJson || (typeof item === 'object' && item !== null);
        texts.push(isData ? part(name, jsonText(item), JSON_TYPE) : part(name, String(item ?? '')));
      }
    }
  }
  const bytes = Buffer.concat([...texts.flat(), ...files.flat(), Buffer.from(`--${boundary}--\r\n`)]);
  return { type: `${mediaType}; boundary=${boundary}`, bytes };
}

/** As browsers write a name. A backslash is doubled, or a parser would take a last one to escape the closing quote. */
function quoted(name: string): string {
  return `"${name.replace(/["\r\n]/g, encodeURIComponent).replaceAll('\\', '\\\\')}"`;
}

/** The reader of files is loaded on first use, since its table of types is large. */
async function fileIn(
  name: string,
  value: unknown,
  call: Call,
  needsName: boolean,
  usualType?: string,
): Promise<ArgumentFile> {
  const { readFileArgument } = await import('./file-argument.js');
  return readFileArgument(value, call, needsName, usualType).catch((error: unknown) =>
    writeField(name, call, () => {
      throw error;
    }),
  );
}
