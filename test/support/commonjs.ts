import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

/** Jest on Node 20 cannot `require` an ES module, so it is handed the real ones. */
for (const name of [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception.js',
  '@nestjs/core/injector/injector.js',
]) {
  const real = await import(name);
  jest.doMock(name, () => real);
}

/** Loads a CommonJS package that requires Nest. */
export const requireBesideNest = createRequire(import.meta.url);
