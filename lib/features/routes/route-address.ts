import type { IncomingHttpHeaders } from 'node:http';
import { VersioningType } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { hostsOf, pathsOf, type Route, versionOf } from '../../nest/controller-route.js';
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
    this.templates = PathTemplate.allOf(pathsOf(route, config, outer));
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

/** One form of a route's path, with no optional part left in it. */
export class PathTemplate {
  readonly names: string[] = [];
  /** Several values share a segment, as in `:name.:type`, so the router may split it in the wrong place. */
  readonly isAmbiguous: boolean;
  /** The text around the values. */
  private readonly texts: string[] = [''];

  private constructor(readonly path: string) {
    let end = 0;
    const addText = (text: string): void => void this.texts.push(`${this.texts.pop()}${text}`);
    for (const { 0: token, 1: escaped, 2: name, 3: quoted, 5: star, index } of path.matchAll(TOKEN)) {
      if (star) {
        throw new Error(
          `its path ${quote(path)} has a wildcard, through which an argument could reach other routes. Give the route named parameters, or write a @Tool.`,
        );
      }
      addText(path.slice(end, index));
      end = index + token.length;
      if (name ?? quoted) {
        this.names.push((name ?? quoted) as string);
        this.texts.push('');
      } else addText(escaped ?? ':');
    }
    addText(path.slice(end));
    this.isAmbiguous = this.texts.slice(1, -1).some((between) => !between.includes('/'));
    this.texts = this.texts.map((text) => text.replace(/[^!-~]+/g, encodeURI));
  }

  /** Every form that the paths can take, those with the most parameters first. */
  static allOf(paths: readonly string[]): PathTemplate[] {
    return paths
      .flatMap(withAndWithoutOptionals)
      .map((path) => new PathTemplate(path))
      .sort((a, b) => b.names.length - a.names.length);
  }

  /** Encodes each value so that it stays in its segment. Without values, it gives a path that no literal route has. */
  fill(values?: Readonly<Record<string, string>>): string {
    return this.names.reduce(
      (path, name, index) => path + encodeSegment(values?.[name] ?? '\0') + this.texts[index + 1],
      this.texts[0] as string,
    );
  }
}

function withAndWithoutOptionals(path: string): string[] {
  if (!OPTIONAL.test(path)) return [path.replace(/(?<=.)\/$/, '') || '/'];
  return [path.replace(OPTIONAL, '$1$2'), path.replace(OPTIONAL, '')].flatMap(withAndWithoutOptionals);
}

function encodeSegment(value: string): string {
  return encodeURIComponent(value).replaceAll('*', '%2A');
}
