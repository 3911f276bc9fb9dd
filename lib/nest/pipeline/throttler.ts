import type { ExecutionContext } from '@nestjs/common';
import { IS_COUNTED } from '../../call/call-context.js';
import { assertMethods } from '../../support/internals.js';
import { getToolContext } from './tool-execution-context.js';

const COUNTS_ONCE = Symbol.for('nestjs-mcp-tools.counts-once');

interface Throttler {
  [COUNTS_ONCE]?: true;
  canActivate(context: ExecutionContext): Promise<boolean>;
}

/**
 * Makes `@nestjs/throttler` count a call once, however often the guards are asked about it. It takes any guard or
 * class, and does nothing unless that descends from `ThrottlerGuard`. The base class is what changes, since Nest runs
 * a route's guards itself, and a subclass may do more than count.
 */
export function countCallsOnce(guard: unknown): void {
  let level: unknown = typeof guard === 'function' ? guard.prototype : guard;
  let base: Throttler | undefined;
  for (; typeof level === 'object' && level !== null; level = Reflect.getPrototypeOf(level))
    if (Object.hasOwn(level, 'handleRequest') && Object.hasOwn(level, 'throwThrottlingException'))
      base = level as Throttler;
  if (!base || base[COUNTS_ONCE]) return;

  assertMethods(base, '@nestjs/throttler', 'ThrottlerGuard', ['canActivate']);
  const { canActivate } = base;
  async function unlessCounted(this: Throttler, context: ExecutionContext): Promise<boolean> {
    const call = getToolContext(context) as { [IS_COUNTED]?: boolean } | undefined;
    return call?.[IS_COUNTED] === true || canActivate.call(this, context);
  }
  base[COUNTS_ONCE] = true;
  base.canActivate = unlessCounted;
}
