import 'reflect-metadata';
import fc from 'fast-check';
import { runCleanups } from './cleanup.js';

fc.configureGlobal({ seed: 20260728 });
afterEach(runCleanups);
