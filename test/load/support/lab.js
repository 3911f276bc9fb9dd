import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

/** Starts a case's programs, each with a heap of 512 MB, and ends them with the case. */
export class Lab {
  /** The longest that a plain route has waited in any `measure`. */
  longestWaitMs = 0;
  #file;
  #cleanups = [];

  constructor(file) {
    this.#file = file;
  }

  afterCase(cleanup) {
    this.#cleanups.push(cleanup);
  }

  async close() {
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
  }

  /** Runs `programs[name](argument)` of the case's file, and resolves once it listens. */
  async start(name, argument) {
    const child = fork(new URL('child.js', import.meta.url), [JSON.stringify([this.#file, name, argument])], {
      execArgv: ['--max-old-space-size=512', '--expose-gc'],
      env: { ...process.env, NO_COLOR: '1' },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    const program = { child, log: '' };
    for (const output of [child.stdout, child.stderr])
      output.on('data', (text) => (program.log = (program.log + text).slice(-100_000)));
    const exited = once(child, 'close');
    const failed = exited.then(([code, signal]) => {
      throw new Error(`The program "${name}" ended with ${signal ?? code}:\n${program.log.slice(-2000)}`);
    });
    failed.catch(() => {});
    this.afterCase(() => (child.kill('SIGKILL'), exited));

    const [{ port }] = await Promise.race([once(child, 'message'), failed]);
    const waiting = new Map();
    child.on('message', (answer) => waiting.get(answer.id)(answer));
    const ask = async (command, argument) => {
      const id = waiting.size;
      const answered = new Promise((resolve) => waiting.set(id, resolve));
      child.send({ id, command, argument }, () => {});
      const { value, error } = await Promise.race([answered, failed]);
      if (error) throw new Error(error);
      return value;
    };
    return Object.assign(program, { port, url: `http://127.0.0.1:${port}/mcp`, exited, ask });
  }

  /**
   * Runs `work` while the app's plain route is polled, and fails if the route or the app does. Gives the work's
   * `value`, the app's `cpuMs`, the `bytes` of memory that it holds more afterwards, and the route's longest `waitMs`.
   */
  async measure(app, work) {
    const poller = new Worker(new URL('poller.js', import.meta.url), { workerData: app.port });
    this.afterCase(() => poller.terminate());
    const before = await app.ask('usage', true);
    await once(poller, 'message');
    const polled = once(poller, 'message');
    polled.catch(() => {});

    const { cpuMs: startMs } = await app.ask('usage');
    const value = await work();
    const { cpuMs: endMs } = await app.ask('usage');
    poller.postMessage('stop');
    const [waitMs] = await polled;
    const after = await app.ask('usage', true);
    this.longestWaitMs = Math.max(this.longestWaitMs, waitMs);
    return { value, waitMs, cpuMs: endMs - startMs, bytes: after.bytes - before.bytes };
  }
}
