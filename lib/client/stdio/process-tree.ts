import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn, spawnSync } from 'node:child_process';
import type { Socket } from 'node:net';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import crossSpawn from 'cross-spawn';
import { withoutUndefined } from '../../support/json.js';
import { ignore, settlesWithin, waitWhile } from '../../support/waiting.js';
import type { StdioServerEntry } from '../server-entry.js';

const WINDOWS = process.platform === 'win32';
const GRACE_MS = 500;
/** A shell script that kills the process group `$0` once its stdin closes, which it does however the app dies. */
const WATCHDOG = 'read _; kill -TERM -$0; sleep 1; kill -KILL -$0';

const runningTrees = new Set<ProcessTree>();

function killRunningTrees(): void {
  for (const tree of runningTrees) tree.signal('SIGKILL');
}

/** A child and its descendants, such as the server behind `npx`. A signal to their group reaches orphans too. */
export class ProcessTree {
  readonly child: ChildProcessWithoutNullStreams;
  readonly exited: Promise<void>;
  private readonly watchdog?: ChildProcess;

  constructor({ command, args = [], env = {}, cwd }: StdioServerEntry) {
    this.child = crossSpawn(command, [...args], {
      env: { ...getDefaultEnvironment(), ...certificatePaths(), ...withoutUndefined(env) },
      cwd,
      detached: !WINDOWS,
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
    this.exited = exitOf(this.child);
    if (this.child.pid === undefined) return;

    if (runningTrees.size === 0) process.on('exit', killRunningTrees);
    runningTrees.add(this);
    if (!WINDOWS) {
      this.watchdog = spawn('/bin/sh', ['-c', WATCHDOG, String(this.child.pid)], {
        stdio: ['pipe', 'ignore', 'ignore'],
        env: getDefaultEnvironment(),
        detached: true,
      }).on('error', ignore);
    }
    // Unreferenced, so that an idle app can exit. A running call keeps the app alive with its timer.
    for (const started of [this.child, this.watchdog]) {
      for (const handle of [started, ...(started?.stdio ?? [])]) (handle as Socket | undefined)?.unref();
    }
  }

  /** Stops the processes in the order that MCP specifies: closes stdin, then sends SIGTERM, then SIGKILL. */
  async stop(): Promise<void> {
    if (!runningTrees.has(this)) return;
    this.child.stdin.end();
    await settlesWithin(GRACE_MS, this.exited);
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      if (this.signal(signal)) await waitWhile(() => this.signal(0), GRACE_MS, 10);
    }
    runningTrees.delete(this);
    if (runningTrees.size === 0) process.off('exit', killRunningTrees);
    if (this.watchdog?.kill('SIGKILL')) await settlesWithin(GRACE_MS, exitOf(this.watchdog));
  }

  /** Signals the whole tree. Returns whether any process was still running. */
  signal(signal: NodeJS.Signals | 0): boolean {
    const { pid, exitCode } = this.child;
    if (WINDOWS) {
      if (signal && exitCode === null)
        spawnSync('taskkill', ['/pid', String(pid), '/T', '/F'], { windowsHide: true });
      return exitCode === null;
    }
    try {
      return process.kill(-Number(pid), signal);
    } catch {
      return false;
    }
  }
}

/** Every child gets these. They hold no secrets, and `npx` and `uvx` need them on a network with its own CA. */
function certificatePaths(): NodeJS.ProcessEnv {
  const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE } = process.env;
  return withoutUndefined({ NODE_EXTRA_CA_CERTS, SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE });
}

function exitOf(child: ChildProcess): Promise<void> {
  return new Promise((resolve) => child.on('exit', () => resolve()).on('error', () => resolve()));
}
