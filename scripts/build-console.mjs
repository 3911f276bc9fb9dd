// Bundles the console's page into dist/console-page.json, and writes the licences of what is in it beside that.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

const MAX_BYTES = 400_000;

export async function buildConsole() {
  const { outputFiles, metafile } = await build({
    entryPoints: ['console-page/main.tsx', 'console-page/styles/main.css'],
    outdir: '.tmp/console-page',
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2022',
    legalComments: 'none',
    metafile: true,
    write: false,
  });
  const [script, style] = ['.js', '.css'].map((ending) =>
    gzipSync(outputFiles.find(({ path }) => path.endsWith(ending)).contents, { level: 9 }),
  );
  const bytes = script.length + style.length;
  if (bytes > MAX_BYTES)
    throw new Error(`The console's page takes ${bytes} bytes, and may take ${MAX_BYTES}.`);
  const hash = createHash('sha256').update(script).update(style).digest('hex').slice(0, 12);
  const page = { hash, script: script.toString('base64'), style: style.toString('base64') };
  writeFileSync('dist/console-page.json', JSON.stringify(page));
  writeFileSync('dist/console-page.licenses.txt', licencesOf(Object.keys(metafile.inputs)));
}

function licencesOf(inputs) {
  const folders = new Set(
    inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []),
  );
  return [...folders]
    .sort()
    .map((folder) => {
      const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
      const file = readdirSync(folder).find((entry) => /^licen[sc]e/i.test(entry));
      return `${name} ${version} (${license})\n\n${file ? readFileSync(`${folder}/${file}`, 'utf8') : ''}`;
    })
    .join(`\n${'-'.repeat(80)}\n\n`);
}
