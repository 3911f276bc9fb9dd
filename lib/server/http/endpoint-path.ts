import { RequestMethod } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';

/** Where an endpoint is, once the app's global prefix has had its say. `main.ts` sets that after the module is made. */
export class EndpointPath {
  private known?: { prefix: string; full: string; pattern: RegExp };

  constructor(
    private readonly path: string,
    private readonly config: ApplicationConfig,
  ) {}

  get full(): string {
    return this.current().full;
  }

  /** As leniently as Express does. */
  matches(path: string): boolean {
    return this.current().pattern.test(path);
  }

  private current(): NonNullable<EndpointPath['known']> {
    const prefix = this.config.getGlobalPrefix();
    if (this.known?.prefix === prefix) return this.known;
    const own = joined(this.path);
    const excluded = this.config
      .getGlobalPrefixOptions()
      .exclude?.some(
        ({ pathRegex, requestMethod }) =>
          [RequestMethod.ALL, -1].includes(requestMethod) && pathRegex.test(own),
      );
    const full = excluded ? own : joined(prefix, own);
    const source = full.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replace(/:\w+/g, '[^/]+');
    return (this.known = { prefix, full, pattern: new RegExp(`^${source}/?$`, 'i') });
  }
}

export function joined(...paths: string[]): string {
  return `/${paths.join('/').split('/').filter(Boolean).join('/')}`;
}
