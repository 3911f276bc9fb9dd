import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterTest, ROOT } from './cleanup.js';
import { until } from './waiting.js';

/** Node's arguments for running a TypeScript file. */
export const typescript = (file) => ['--import', join(ROOT, 'test/support/typescript.js'), file];
export const fixture = (name) => join(ROOT, 'test/fixtures', name);

export function startProcess(command, args, { env, cwd = ROOT } = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, NO_COLOR: '1', ...env } });
  const started = {
    child,
    stdout: '',
    stderr: '',
    exited: once(child, 'close').then(([code, signal]) => code ?? signal),
    kill: (signal = 'SIGKILL') => (child.kill(signal), started.exited),
    /** Resolves to the first match in its output. */
    printed: (pattern) =>
      until(() => {
        const match = pattern.exec(started.stdout + started.stderr);
        if (!match && child.exitCode !== null)
          throw new Error(`It ended:\n${started.stdout}${started.stderr}`);
        return match;
      }),
  };
  child.stdout.on('data', (text) => (started.stdout += text));
  child.stderr.on('data', (text) => (started.stderr += text));
  afterTest(() => started.kill());
  return started;
}

export const startNode = (args, options) => startProcess(process.execPath, args, options);

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    // In a container, nobody may collect an orphan that has ended.
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

export { freePort } from './free-port.js';
