// The entry point of a child process: runs one of a case file's `programs`, and takes the case's commands.
import { GCProfiler } from 'node:v8';

const [file, name, argument] = JSON.parse(process.argv[2]);
const { port, commands } = await (await import(file)).programs[name](argument ?? undefined);

const heapOf = ({ heapStatistics }) => heapStatistics.usedHeapSize;
const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
let meter;

// No library can spare an app the parsing of one message, so the longest is reported beside the route's wait.
const { parse } = JSON;
JSON.parse = (text, reviver) => {
  if (!meter || !(text?.length > 100_000)) return parse(text, reviver);
  const startedAt = performance.now();
  const value = parse(text, reviver);
  meter.parseMs = Math.max(meter.parseMs, performance.now() - startedAt);
  return value;
};

const builtIn = {
  /** The memory that is in use after a collection. */
  heldBytes() {
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    return heapUsed + external;
  },
  startMeter() {
    meter = { profiler: new GCProfiler(), heap: process.memoryUsage().heapUsed, cpuMs: cpuMs(), parseMs: 0 };
    meter.profiler.start();
  },
  readMeter() {
    const used = {
      parseMs: meter.parseMs,
      cpuMs: cpuMs() - meter.cpuMs,
      allocated: process.memoryUsage().heapUsed - meter.heap,
    };
    for (const { beforeGC, afterGC } of meter.profiler.stop().statistics)
      used.allocated += heapOf(beforeGC) - heapOf(afterGC);
    return used;
  },
};

process.on('message', async ({ id, command, argument }) => {
  try {
    process.send({ id, value: await { ...builtIn, ...commands }[command](argument) });
  } catch (error) {
    process.send({ id, error: String(error?.stack ?? error) });
  }
});
process.on('disconnect', () => process.exit());
process.send({ port });
