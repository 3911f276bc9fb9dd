import { HttpAdapterHost } from '@nestjs/core';
import { ReplaySubject } from 'rxjs';

/**
 * Gives Nest before 11.1.4 the `HttpAdapterHost.init$` of later versions. A testing module gets its adapter after its
 * providers are made, and no hook comes between that and the app's own body parsers.
 */
export function backportAdapterEvent(): void {
  const { prototype } = HttpAdapterHost;
  if (Reflect.has(prototype, 'init$')) return;
  Object.defineProperty(prototype, 'init$', {
    configurable: true,
    get(this: HttpAdapterHost) {
      const init$ = new ReplaySubject<void>();
      const announce = (): void => {
        init$.next();
        init$.complete();
      };
      if (this.httpAdapter) announce();
      return Object.defineProperties(this, {
        init$: { value: init$.asObservable() },
        httpAdapter: {
          get: () => Reflect.get(prototype, 'httpAdapter', this),
          set: (adapter: unknown) => {
            Reflect.set(prototype, 'httpAdapter', adapter, this);
            announce();
          },
        },
      }).init$;
    },
  });
}
