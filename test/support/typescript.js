// `node --import ./test/support/typescript.js app.ts` runs TypeScript, with decorator metadata, on the built package.
import { existsSync } from 'node:fs';
import { register } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isMainThread } from 'node:worker_threads';
import { swcOptions } from './swc-options.js';

if (isMainThread) register(import.meta.url);

export function resolve(specifier, context, next) {
  const twin = specifier.replace(/^(\..*)\.js$/, '$1.ts');
  return next(twin !== specifier && existsSync(new URL(twin, context.parentURL)) ? twin : specifier, context);
}

export async function load(url, context, next) {
  if (!url.endsWith('.ts')) return next(url, context);
  const { transformFile } = await import('@swc/core');
  const { code } = await transformFile(fileURLToPath(url), swcOptions);
  return { format: 'module', source: code, shortCircuit: true };
}
