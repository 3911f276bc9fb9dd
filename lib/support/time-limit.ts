import { type Context, createContext, Script } from 'node:vm';
import { isObject } from './json.js';

const RUN = new Script('work()');
let context: Context | undefined;

/**
 * Runs synchronous work, and gives `undefined` if it had to be stopped after `ms`. Nothing else can stop a regular
 * expression that backtracks. It costs about 0.1 ms, and stopped work runs no `finally`, so the work must not leave
 * shared state half changed. Work that got almost no CPU in that time is started once more.
 */
export function withinTime<Value>(ms: number, work: () => Value): Value | undefined {
  const before = process.cpuUsage();
  const value = attempt(ms, work);
  if (value !== undefined) return value;
  // A container that is being throttled may have stood still for the whole time, which says nothing of the work.
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 < ms / 10 ? attempt(ms, work) : undefined;
}

function attempt<Value>(ms: number, work: () => Value): Value | undefined {
  let value: Value | undefined;
  context ??= createContext();
  context.work = () => void (value = work());
  try {
    RUN.runInContext(context, { timeout: Math.ceil(ms), displayErrors: false });
  } catch (error) {
    if (!isObject(error) || error.code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
  } finally {
    context.work = undefined;
  }
  return value;
}
