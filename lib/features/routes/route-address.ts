import type { IncomingHttpHeaders } from 'node:http';
import { VersioningType } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { hostsOf, pathsOf, type Route, versionOf } from '../../nest/controller-route.js';
import { PathTemplate } from '../../rest/path-template.js';
import { cached } from '../../support/collections.js';
import { quote } from '../../support/text.js';

/** A host with no parameter, pattern or optional part. */
const PLAIN_HOST = /^[\w.-]+$/;

/** The paths and headers that lead to a route. Create it after the boot, since `main.ts` sets prefix and version. */
export class RouteAddress {
  readonly templates: PathTemplate[];
  /** The headers that select the route's version. `undefined` removes a header of the caller's. */
  private readonly versionHeaders: IncomingHttpHeaders = {};
  private readonly hosts: unknown[];

  constructor(route: Route, config: ApplicationConfig) {
    const versioningOptions = config.getVersioning();
    const version = versionOf(route, config);
    const outer = { globalPrefix: config.getGlobalPrefix(), versioningOptions, methodVersion: version };
    this.templates = templatesOf(pathsOf(route, config, outer));
    this.hosts = hostsOf(route);
    if (versioningOptions?.type === VersioningType.HEADER)
      this.versionHeaders[versioningOptions.header.toLowerCase()] = version;
    if (versioningOptions?.type === VersioningType.MEDIA_TYPE && version)
      this.versionHeaders.accept = `application/json;${versioningOptions.key}${version}`;
  }

  /** Sets the headers that lead to the route. A host with parameters, such as a tenant, stays the caller's. */
  setHeaders(headers: IncomingHttpHeaders): void {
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

/** `:name` or `:"name"`, with the regular expression that Fastify allows after it. `::` and `\:` are a plain colon. */
const TOKEN =
  /\\(.)|::|:(?:([\p{ID_Start}$_][\p{ID_Continue}$]*)|"([^"]+)")(\((?:\\.|[^/])*?\)(?=[-./]|$))?|(\*)/gu;
/** Express writes an optional part in braces, and Fastify puts `?` after the last parameter. */
const OPTIONAL = /\{(?![\d,]+\})([^{}]*)\}|(\/:\w+)\?$/;

/** Every form that a route's paths can take, those with the most parameters first. Throws for a wildcard. */
export function templatesOf(paths: readonly string[]): PathTemplate[] {
  const byShape = new Map<string, PathTemplate>();
  // Without its year, `sales{/:year}{/:month}` has the shape of the form without its month, which the router prefers.
  for (const template of paths.flatMap(withAndWithoutOptionals).map(templateOf))
    cached(byShape, template.fill(), () => template);
  return [...byShape.values()].sort((a, b) => b.names.length - a.names.length);
}

function templateOf(path: string): PathTemplate {
  const names: string[] = [];
  const texts = [''];
  let end = 0;
  const addText = (text: string): void => void texts.push(`${texts.pop()}${text}`);
  for (const { 0: token, 1: escaped, 2: name, 3: quoted, 5: star, index } of path.matchAll(TOKEN)) {
    if (star) {
      throw new Error(
        `its path ${quote(path)} has a wildcard, through which an argument could reach other routes. Give the route named parameters, or write a @Tool.`,
      );
    }
    addText(path.slice(end, index));
    end = index + token.length;
    if (name ?? quoted) {
      names.push((name ?? quoted) as string);
      texts.push('');
    } else addText(escaped ?? ':');
  }
  addText(path.slice(end));
  return new PathTemplate(path, names, texts);
}

function withAndWithoutOptionals(path: string): string[] {
  if (!OPTIONAL.test(path)) return [path.replace(/(?<=.)\/$/, '') || '/'];
  return [path.replace(OPTIONAL, '$1$2'), path.replace(OPTIONAL, '')].flatMap(withAndWithoutOptionals);
}
