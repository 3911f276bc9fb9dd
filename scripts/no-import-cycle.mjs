// An ESLint rule against circles of imports. The well-known plugins overlook those that only types form.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

const sourceOf = (from, specifier) => resolve(dirname(from), specifier).replace(/js$/, 'ts');

const parsed = new Map();

/** Each file is on many routes, so it is parsed again only when its text has changed. */
function importsOf(file) {
  const text = readFileSync(file, 'utf8');
  if (parsed.get(file)?.text !== text)
    parsed.set(file, { text, imports: ts.preProcessFile(text).importedFiles });
  return parsed.get(file).imports;
}

/** The chain of imports that leads from `file` to `goal`, if there is one. */
function routeBetween(file, goal, seen) {
  if (file === goal) return [file];
  if (seen.has(file) || !existsSync(file)) return undefined;
  seen.add(file);
  for (const { fileName } of importsOf(file)) {
    const rest = fileName.startsWith('.') && routeBetween(sourceOf(file, fileName), goal, seen);
    if (rest) return [file, ...rest];
  }
  return undefined;
}

export const noImportCycle = {
  create(context) {
    const { filename, cwd } = context;
    const seen = new Set();
    const check = ({ source }) => {
      const route =
        source?.value.startsWith('.') && routeBetween(sourceOf(filename, source.value), filename, seen);
      if (!route) return;
      const files = route.map((file) => relative(cwd, file)).join(' -> ');
      context.report({ node: source, message: `This import closes a circle: ${files}.` });
    };
    return { ImportDeclaration: check, ExportNamedDeclaration: check, ExportAllDeclaration: check };
  },
};
