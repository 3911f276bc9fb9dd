import { swcOptions } from './test/support/swc-options.js';

export default {
  roots: ['<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  modulePathIgnorePatterns: ['<rootDir>/test/bench', '<rootDir>/test/package'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleFileExtensions: ['js', 'mjs', 'cjs', 'ts', 'cts', 'json', 'node'],
  transform: {
    '\\.ts$': ['@swc/jest', swcOptions],
    '\\.cts$': ['@swc/jest', { ...swcOptions, module: { type: 'commonjs' } }],
  },
  moduleNameMapper: {
    '^nestjs-mcp-tools$': '<rootDir>/lib/index.ts',
    '^nestjs-mcp-tools/(ai-sdk|fastmcp|sdk)$': '<rootDir>/lib/bridges/$1/index.ts',
    '^nestjs-mcp-tools/(console|redis|sign-in|testing)$': '<rootDir>/lib/$1/index.ts',
    '^nestjs-mcp-tools/bullmq$': '<rootDir>/lib/features/tasks/bullmq/index.ts',
    '^(\\..*/(?:\\w+-packages|built-page))\\.cjs$': '$1.cts',
    '/console-page\\.json$': '<rootDir>/dist/console-page.json',
  },
  resolver: '<rootDir>/test/support/resolver.cjs',
  setupFilesAfterEnv: ['<rootDir>/test/support/setup.ts'],
  testEnvironment: '<rootDir>/test/support/environment.cjs',
  testTimeout: 30_000,
  maxWorkers: 2,
  // A worker does not get back all the memory of a finished spec file, so it is replaced now and then. On a busy
  // machine, Node needs longer to free that heap than the half second that Jest gives a worker to exit.
  workerIdleMemoryLimit: '700MB',
  workerGracefulExitTimeout: 10_000,
};
