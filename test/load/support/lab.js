import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

/** Starts a case's programs, each with a heap of 512 MB, and ends them with the case. */
export class Lab {
  /** Of all that `measure` has seen: the plain route's longest wait, the longest parse, the CPU time, and the bytes allocated. */
  totals = { waitMs: 0, parseMs: 0, cpuMs: 0, allocated: 0 };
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
   * `value`, and the `bytes` of memory that the app holds more afterwards.
   */
  async measure(app, work) {
    const poller = new Worker(new URL('poller.js', import.meta.url), { workerData: app.port });
    this.afterCase(() => poller.terminate());
    // Both at once, since a worker's message is lost if nobody listens yet.
    const [before] = await Promise.all([app.ask('heldBytes'), once(poller, 'message')]);
    const polled = once(poller, 'message');
    polled.catch(() => {});

    await app.ask('startMeter');
    const value = await work();
    const { cpuMs, allocated, parseMs } = await app.ask('readMeter');
    poller.postMessage('stop');
    const [waitMs] = await polled;
    const after = await app.ask('heldBytes');
    this.totals.waitMs = Math.max(this.totals.waitMs, waitMs);
    this.totals.parseMs = Math.max(this.totals.parseMs, parseMs);
    this.totals.cpuMs += cpuMs;
    this.totals.allocated += allocated;
    return { value, bytes: after - before };
  }
}
