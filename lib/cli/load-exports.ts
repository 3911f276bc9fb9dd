import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject } from '../support/json.js';

/** What an ES module or a CommonJS file of the user exports. The members of a default object count as exports. */
export async function loadExports(file: string): Promise<JsonObject> {
  const path = resolve(file);
  if (!existsSync(path))
    throw new Error(`There is no file ${path}. Build the app first, and check the path.`);
  try {
    const {
      default: main,
      'module.exports': _,
      ...named
    } = (await import(pathToFileURL(path).href)) as JsonObject;
    return isObject(main)
      ? { ...named, ...main }
      : { ...named, ...(main !== undefined && { default: main }) };
  } catch (cause) {
    const hint = /\.[cm]?ts$/.test(path) ? ' Name the compiled file, such as dist/app.module.js.' : '';
    throw new Error(`${path} cannot be loaded.${hint} ${messageOf(cause)}`, { cause });
  }
}
