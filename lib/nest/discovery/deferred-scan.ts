import { fileURLToPath } from 'node:url';
import type { ScanResult, scanSources } from './scan.js';

/** Runs the scan. Its code is loaded only now, so an app with `basePackages: false` never loads it. */
export async function scan(...parameters: Parameters<typeof scanSources>): Promise<ScanResult> {
  return (await import('./scan.js')).scanSources(...parameters);
}

/** The file that called `callee`. V8's call sites give the file that really runs, whatever source maps say. */
export function callerFile(callee: (...args: never[]) => unknown): string | undefined {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 1;
    Error.prepareStackTrace = (_error, sites) => sites;
    const holder: { stack?: NodeJS.CallSite[] } = {};
    Error.captureStackTrace(holder, callee);
    const file = holder.stack?.[0]?.getFileName();
    return file?.startsWith('file:') ? fileURLToPath(file) : (file ?? undefined);
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** A promise whose work starts when it is first awaited. `forRoot` returns one, so that the scan waits for the boot. */
export class LazyPromise<Value> extends Promise<Value> {
  static override readonly [Symbol.species] = Promise;
  private started?: Promise<Value>;

  constructor(private readonly start: () => Promise<Value>) {
    super(() => {});
  }

  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    return (this.started ??= this.start()).then(onFulfilled, onRejected);
  }
}
