import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isObject, parseJson } from '../../support/json.js';
import { packageOf } from './source-files.js';

const BUILT = /\.[cm]?js$/;
const MAP_COMMENT = /^\/\/# sourceMappingURL=(\S+)\s*$/gm;

/**
 * Finds the built files whose source has been deleted, each with the path of that source. Only a source map can tell.
 * A deployment may ship maps and no sources, so a file counts only if the source of `caller`, which imports the
 * module, or that of a file beside it is there.
 */
export function staleOutputs(files: readonly string[], caller: string): Map<string, string> {
  const stale = new Map<string, string>();
  const shipsSources = new Map<string, boolean>();
  for (const file of files) {
    const source = sourceOf(file);
    if (source === undefined || existsSync(source)) continue;
    const folder = dirname(file);
    if (!shipsSources.has(folder))
      shipsSources.set(
        folder,
        hasSource(caller) || readdirSync(folder).some((name) => hasSource(join(folder, name))),
      );
    // An installed package may come without sources, in an app that has its own.
    if (shipsSources.get(folder) && packageOf(file) === packageOf(caller)) stale.set(file, source);
  }
  return stale;
}

function hasSource(file: string): boolean {
  const source = sourceOf(file);
  return source !== undefined && existsSync(source);
}

/** The one file that a built file was compiled from. `undefined` for a bundle, or with no readable map. */
function sourceOf(file: string): string | undefined {
  if (!BUILT.test(file)) return undefined;
  try {
    const address = [...readFileSync(file, 'utf8').matchAll(MAP_COMMENT)].at(-1)?.[1];
    if (!address) return undefined;
    const inline = /^data:.*?;base64,(.*)/.exec(address)?.[1];
    const mapFile = inline ? file : resolve(dirname(file), decodeURIComponent(address));
    const map = parseJson((inline ? Buffer.from(inline, 'base64') : readFileSync(mapFile)).toString());
    if (!isObject(map) || !Array.isArray(map.sources) || map.sources.length !== 1) return undefined;
    const [root, source] = [map.sourceRoot ?? '', map.sources[0]] as [string, string];
    if (source.startsWith('file:')) return fileURLToPath(source);
    return /^[\w-]+:\/\//.test(root || source) ? undefined : resolve(dirname(mapFile), root, source);
  } catch {
    // A warning is not worth stopping the boot for.
    return undefined;
  }
}
