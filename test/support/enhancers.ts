import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { defer, lastValueFrom } from 'rxjs';

export const requestIn = (context) => context.switchToHttp().getRequest();

export const globalGuard = (canActivate) => ({ provide: APP_GUARD, useValue: { canActivate } });

export const globalInterceptor = (intercept) => ({ provide: APP_INTERCEPTOR, useValue: { intercept } });

/** The `intercept` of one that runs the rest of a request within `wrap`. */
export const around = (wrap) => (context, next) =>
  defer(() => wrap(() => lastValueFrom(next.handle()), context));
