import type { IncomingHttpHeaders } from 'node:http';
import { RequestMethod, VersioningType } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { NEST, RoutePathFactory } from '../../nest/nest-metadata.js';
import { PathTemplate } from './path-template.js';
import type { Route } from './route.js';

type PathParts = Parameters<RoutePathFactory['create']>[0];

/** A host with no parameter, pattern or optional part. */
const PLAIN_HOST = /^[\w.-]+$/;

/** The forms of a route's path. Without `parts`, they lack the global prefix and the version. */
export function templatesOf(route: Route, config: ApplicationConfig, parts?: PathParts): PathTemplate[] {
  const factory = new RoutePathFactory(config);
  const verb = RequestMethod[route.verb as keyof typeof RequestMethod];
  const rooted = (path: string): string => path.replace(/^(?!\/|\{\/)/, '/');
  return PathTemplate.allOf(
    route.controllerPaths.flatMap((ctrlPath) =>
      route.methodPaths.flatMap((methodPath) =>
        factory.create(
          {
            ...parts,
            modulePath: route.modulePath,
            ctrlPath: rooted(ctrlPath),
            methodPath: rooted(methodPath),
          },
          verb,
        ),
      ),
    ),
  );
}

/** Where a request has to go to reach a route. `main.ts` has a say in that, so make it only once the app has started. */
export class RouteAddress {
  readonly templates: PathTemplate[];
  /** What chooses the route's version. `undefined` removes a header of the caller's. */
  private readonly versionHeaders: IncomingHttpHeaders = {};
  private readonly hosts: unknown[];

  constructor(route: Route, config: ApplicationConfig) {
    const versioningOptions = config.getVersioning();
    const declared: unknown =
      Reflect.getMetadata(NEST.version, route.handler) ??
      Reflect.getMetadata(NEST.version, route.type) ??
      versioningOptions?.defaultVersion;
    // Any of its versions leads to the same handler. `VERSION_NEUTRAL` is a symbol, and needs nothing.
    const version = [declared].flat().findLast((one) => typeof one === 'string');
    const globalPrefix = config.getGlobalPrefix();
    this.templates = templatesOf(route, config, { globalPrefix, versioningOptions, methodVersion: version });
    this.hosts = [Reflect.getMetadata(NEST.host, route.type) || []].flat();

    if (versioningOptions?.type === VersioningType.HEADER)
      this.versionHeaders[versioningOptions.header.toLowerCase()] = version;
    if (versioningOptions?.type === VersioningType.MEDIA_TYPE && version)
      this.versionHeaders.accept = `application/json;${versioningOptions.key}${version}`;
  }

  /** Sets the headers that lead to the route. A host with parameters, such as a tenant, stays the caller's. */
  direct(headers: IncomingHttpHeaders): void {
    for (const [name, value] of Object.entries(this.versionHeaders)) {
      if (value === undefined) delete headers[name];
      else headers[name] = value;
    }
    const { hosts } = this;
    if (hosts.length === 0 || !hosts.every((host) => typeof host === 'string' && PLAIN_HOST.test(host)))
      return;
    if (hosts.includes(String(headers['x-forwarded-host'] ?? headers.host).split(':')[0])) return;
    headers.host = hosts[0] as string;
    delete headers['x-forwarded-host'];
  }
}
