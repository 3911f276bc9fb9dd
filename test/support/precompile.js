// For programs that tests start many times. Through typescript.js, a Nest app takes three times as long to start as
// its bundle does, since Node finds, reads and compiles a thousand files one by one.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { transformSync } from '@swc/core';
import { build, stop } from 'esbuild';
import { swcOptions } from './swc-options.js';

const TEMPORARY = fileURLToPath(new URL('../../.tmp', import.meta.url));

const BUNDLE_PACKAGES = {
  keepNames: true,
  // What a program loads late is then not even parsed at its start.
  splitting: true,
  // Nest asks for these only when an app uses them.
  external: [
    '@nestjs/microservices',
    '@nestjs/websockets',
    '@nestjs/platform-socket.io',
    '@fastify/static',
    '@fastify/view',
    '@fastify/multipart',
  ],
  banner: {
    // Chunks do not run in the order of their imports, and Nest's decorators need `reflect-metadata` first.
    js: "import 'reflect-metadata'; import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
};

/** esbuild writes no decorator metadata, so SWC goes first. A file of the tests also keeps its own URL. */
const testFiles = {
  name: 'test files',
  setup: (bundler) =>
    bundler.onLoad({ filter: /[\\/]test[\\/].*\.[jt]s$/ }, ({ path }) => {
      if (!path.startsWith(fileURLToPath(new URL('..', import.meta.url)))) return undefined;
      const text = readFileSync(path, 'utf8').replaceAll(
        'import.meta.url',
        JSON.stringify(pathToFileURL(path)),
      );
      return { contents: path.endsWith('.ts') ? transformSync(text, swcOptions).code : text };
    }),
};

/**
 * Makes one JavaScript file of each program and the test files that it imports. With `bundlePackages`, the packages
 * and the last build go into it too. Gives their `paths`, and a function to `remove` them.
 */
export async function precompile(programs, { bundlePackages = false } = {}) {
  mkdirSync(TEMPORARY, { recursive: true });
  const outdir = mkdtempSync(join(TEMPORARY, 'programs-'));
  await build({
    entryPoints: programs,
    outdir,
    bundle: true,
    platform: 'node',
    format: 'esm',
    logLevel: 'error',
    plugins: [testFiles],
    ...(bundlePackages ? BUNDLE_PACKAGES : { packages: 'external' }),
  }).finally(stop);
  return {
    paths: programs.map((program) => join(outdir, `${basename(program, extname(program))}.js`)),
    remove: () => rmSync(outdir, { recursive: true, force: true }),
  };
}
