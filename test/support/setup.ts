import 'reflect-metadata';
import { join } from 'node:path';
import fc from 'fast-check';
import { ROOT, runCleanups } from './cleanup.js';
import { until } from './waiting.js';

// Where the console keeps its key.
process.env.XDG_CACHE_HOME = join(ROOT, '.tmp', 'cache');
fc.configureGlobal({ seed: 20260728 });
afterEach(runCleanups);

// Jest replaces a worker that has grown large, and would not notice what had been left running in it.
const running = () => process.getActiveResourcesInfo().filter((kind) => /Timeout|TCP|Process/.test(kind));
let atStart;
beforeAll(() => void (atStart = running()));
afterAll(() =>
  until(() => running().length <= atStart.length, 2000).catch(() => {
    throw new Error(`A timer, socket or child outlives this file. Before: ${atStart}. Now: ${running()}.`);
  }),
);
