import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

/** Throws, before any server is asked, if the file cannot go there. `option` is the way to choose another place. */
export function checkPlace(file: string, option: string): void {
  if (!existsSync(dirname(file)))
    throw new Error(
      `There is no folder ${resolve(dirname(file))}. Create it, or name another file with ${option}.`,
    );
  const source = file.replace(/\.d(\.[cm]?ts)$/, '$1');
  if (source !== file && existsSync(source))
    throw new Error(
      `TypeScript would ignore ${file}, since there is a ${source}. Name another file with ${option}.`,
    );
}

/** Whether a file has this text, leaving aside the byte order mark and line ends that an editor or Git may give it. */
export function hasText(file: string, text: string): boolean {
  return existsSync(file) && new TextDecoder().decode(readFileSync(file)).replaceAll('\r\n', '\n') === text;
}

/** Replaces no file until all are written in full, so that a full disk leaves the old ones whole. */
export function replaceFiles(texts: ReadonlyMap<string, string>): void {
  const draftOf = (file: string): string => `${file}.${process.pid}.tmp`;
  try {
    for (const [file, text] of texts) writeFileSync(draftOf(file), text);
    for (const file of texts.keys()) renameSync(draftOf(file), file);
  } finally {
    for (const file of texts.keys()) rmSync(draftOf(file), { force: true });
  }
}
