import { APP_GUARD } from '@nestjs/core';
import { requireBesideNest } from './commonjs.js';

export const { SkipThrottle, Throttle, ThrottlerGuard, ThrottlerModule } =
  requireBesideNest('@nestjs/throttler');

/** The options of an app in which each tool and each route takes `limit` calls. The endpoint takes any number. */
export const throttled = (limit, { providers = [], modules = [], ...options } = {}) => ({
  modules: [ThrottlerModule.forRoot([{ ttl: 60_000, limit }]), ...modules],
  endpoints: [{ decorators: [SkipThrottle()] }],
  providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }, ...providers],
  ...options,
});
