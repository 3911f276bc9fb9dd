import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn, spawnSync } from 'node:child_process';
import type { Socket } from 'node:net';
import { getDefaultEnvironment } from '@modelcontextprotocol/client/stdio';
import crossSpawn from 'cross-spawn';
import { withoutUndefined } from '../../support/json.js';
import { ignore, settlesWithin, waitWhile } from '../../support/waiting.js';
import type { StdioServerEntry } from '../server-entry.js';

const WINDOWS = process.platform === 'win32';
const GRACE_MS = 500;
/** Waits for its stdin to end, which happens however the app dies, and then ends the group in `$0`. */
const WATCHDOG = 'read _; kill -TERM -$0; sleep 1; kill -KILL -$0';

const living = new Set<ProcessTree>();

function killLiving(): void {
  for (const tree of living) tree.signal('SIGKILL');
}

/**
 * A child with all that it starts, such as the real server behind `npx`. They share a process group, which
 * also holds those whose parent has died.
 */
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

    if (living.size === 0) process.on('exit', killLiving);
    living.add(this);
    if (!WINDOWS) {
      this.watchdog = spawn('/bin/sh', ['-c', WATCHDOG, String(this.child.pid)], {
        stdio: ['pipe', 'ignore', 'ignore'],
        env: getDefaultEnvironment(),
        detached: true,
      }).on('error', ignore);
    }
    // An app that has nothing else to do may end. A running call holds a timer.
    for (const started of [this.child, this.watchdog]) {
      for (const handle of [started, ...(started?.stdio ?? [])]) (handle as Socket | undefined)?.unref();
    }
  }

  /** Asks first, as MCP says: the end of stdin, then SIGTERM, then SIGKILL. */
  async stop(): Promise<void> {
    if (!living.has(this)) return;
    this.child.stdin.end();
    await settlesWithin(GRACE_MS, this.exited);
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      if (this.signal(signal)) await this.gone();
    }
    living.delete(this);
    if (living.size === 0) process.off('exit', killLiving);
    if (this.watchdog?.kill('SIGKILL')) await settlesWithin(GRACE_MS, exitOf(this.watchdog));
  }

  /** Whether there was a process to get it. */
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

  private gone(): Promise<void> {
    return waitWhile(() => this.signal(0), GRACE_MS, 10);
  }
}

/** No secrets, and on a network with its own certificate authority `npx` and `uvx` get nowhere without them. */
function certificatePaths(): NodeJS.ProcessEnv {
  const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE } = process.env;
  return withoutUndefined({ NODE_EXTRA_CA_CERTS, SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE });
}

function exitOf(child: ChildProcess): Promise<void> {
  return new Promise((resolve) => child.on('exit', () => resolve()).on('error', () => resolve()));
}
