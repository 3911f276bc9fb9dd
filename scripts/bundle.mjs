// Joins the compiled files into a few chunks for each format. A small app would otherwise load over 150 files, which
// costs it about 25 ms. What is loaded with `import()` stays in chunks of its own.
import { readFileSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { rollup } from 'rollup';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const nameOf = (path) => /dist\/esm\/(.*)\.js$/.exec(path)[1];
const ENTRIES = Object.values(exports).flatMap((target) =>
  target.import ? nameOf(target.import.default) : [],
);
const CONFIG_READER = 'features/host-config/read-mcp-servers';

/** `readMcpServers` is synchronous, so only CommonJS can wait with loading it until it is called. */
const configReaderOnCall = {
  name: 'config-reader-on-call',
  resolveId: (source) => (source === `./${CONFIG_READER}.js` ? '\0on-call' : null),
  load: (id) =>
    id === '\0on-call'
      ? `export const readMcpServers = (...args) => require('./${CONFIG_READER}.js').readMcpServers(...args);`
      : null,
};

const FORMATS = {
  // The command is an ES module, which can load either kind of app.
  esm: { entries: [...ENTRIES, ...Object.values(bin).map(nameOf)], plugins: [] },
  cjs: { entries: [...ENTRIES, CONFIG_READER], plugins: [configReaderOnCall] },
};

/** Writes `dist/<format>` from the ES modules in `compiled`. */
export async function bundle(compiled, format) {
  const { entries, plugins } = FORMATS[format];
  const build = await rollup({
    input: Object.fromEntries(entries.map((name) => [name, resolve(compiled, `${name}.js`)])),
    // Packages, and the CommonJS files that load a package late.
    external: (id) => id.endsWith('.cjs') || !(isAbsolute(id) || /^[.\0]/.test(id)),
    plugins,
    treeshake: false,
    onwarn(warning) {
      // TypeScript's helpers for decorators look for themselves on `this`.
      if (warning.code !== 'THIS_IS_UNDEFINED') throw new Error(warning.message);
    },
  });
  await build.write({
    dir: `dist/${format}`,
    format,
    chunkFileNames: '[name].chunk.js',
    // No arrow functions, or Node's ESM loader would not know the getter of an export for one.
    generatedCode: { constBindings: true },
    interop: 'auto',
    esModule: true,
    hoistTransitiveImports: false,
    minifyInternalExports: false,
  });
}
