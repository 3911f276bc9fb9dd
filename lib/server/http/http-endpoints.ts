import type { HttpServer, InjectionToken } from '@nestjs/common';
import type { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { EndpointPath, ignoreTrailingSlash, mountAheadOfPatterns, OWN_ROUTE } from '../../nest/own-route.js';
import type { TagChoice } from '../../tool/tool-filter.js';
import type { TokenVerifier } from '../auth/auth.options.js';
import { ProtectedResources } from '../auth/protected-resources.js';
import type { ServerHost } from '../server-host.js';
import { installBodyParsing } from './body-parsing.js';
import { DEFAULT_PATH, type McpEndpointOptions } from './endpoint.options.js';
import { OpenStreams } from './event-stream.js';
import { Exchange, JSON_TYPE, type PlatformReply, type PlatformRequest } from './exchange.js';
import { HttpEndpoint } from './http-endpoint.js';
import { IdleSockets } from './idle-sockets.js';
import { SessionSettings } from './legacy/session-settings.js';
import { withReservedTags } from './reserved-tags.js';

/** Mounts an app's endpoints on its HTTP platform. */
export class HttpEndpoints {
  private readonly streams: OpenStreams;
  private readonly paths: EndpointPath[];
  /** In the order of `declared`. */
  private readonly offers: (McpEndpointOptions & TagChoice)[];
  private readonly endpoints = new Map<McpEndpointOptions, HttpEndpoint>();

  constructor(
    private readonly declared: readonly McpEndpointOptions[],
    private readonly serverHost: ServerHost,
    private readonly host: HttpAdapterHost,
    config: ApplicationConfig,
  ) {
    this.streams = new OpenStreams(serverHost.app.runtime);
    this.paths = declared.map(({ path = DEFAULT_PATH }) => new EndpointPath(path, config));
    this.offers = withReservedTags(declared);
    const isEndpoint = (path: string): boolean => this.paths.some((endpoint) => endpoint.matches(path));
    const install = (): void => {
      if (!this.adapter) return;
      ignoreTrailingSlash(this.adapter, isEndpoint);
      installBodyParsing(this.adapter, isEndpoint, {
        limit: serverHost.app.runtime.limits.maxRequestBytes,
        pool: serverHost.pendingBytes,
      });
      if (serverHost.app.options.auth) this.readTokensFirst(this.adapter);
    };
    // A testing module gets its adapter later.
    if (host.httpAdapter) install();
    else host.init$.subscribe(install);
  }

  get hasHttp(): boolean {
    return Boolean(this.host.httpAdapter);
  }

  /** Each with its whole path. None in an app without HTTP. */
  get mounted(): (McpEndpointOptions & TagChoice & { path: string })[] {
    return this.hasHttp ? this.paths.map(({ full }, index) => ({ ...this.offers[index], path: full })) : [];
  }

  private get adapter(): HttpServer | undefined {
    return this.declared.length > 0 ? this.host.httpAdapter : undefined;
  }

  start(resolve: (token: InjectionToken) => TokenVerifier): void {
    const { serverHost, streams, adapter } = this;
    const { runtime } = serverHost.app;
    if (!adapter) return;
    const resources = this.protect(resolve);
    const settings = new SessionSettings(serverHost.replicas, serverHost.notices, serverHost.lists);
    for (const [index, endpoint] of this.declared.entries()) {
      const [offer = endpoint, auth] = [this.offers[index], resources?.servers.get(endpoint)];
      this.endpoints.set(endpoint, new HttpEndpoint(serverHost, offer, streams, settings, auth));
    }
    const idle = new IdleSockets(adapter.getHttpServer());
    serverHost.onClose(async (msLeft) => {
      idle.endAtClose();
      await Promise.all([...this.endpoints.values()].map((endpoint) => endpoint.close()));
      await new Promise(setImmediate);
      await idle.flushed(msLeft);
      await streams.close();
    });
    for (const [path, metadata] of resources?.metadata ?? []) this.mountMetadata(adapter, path, metadata);
    mountAheadOfPatterns(adapter, runtime.log);
  }

  handle(endpoint: McpEndpointOptions, request: PlatformRequest, reply: PlatformReply): Promise<void> {
    return (this.endpoints.get(endpoint) as HttpEndpoint).handle(this.exchangeOf(request, reply));
  }

  runsInterceptors(endpoint: McpEndpointOptions, request: PlatformRequest): boolean | Promise<boolean> {
    return (this.endpoints.get(endpoint) as HttpEndpoint).runsInterceptors(request);
  }

  exchangeOf(request: PlatformRequest, reply: PlatformReply): Exchange {
    return new Exchange(request, reply, this.streams);
  }

  private readTokensFirst(adapter: HttpServer): void {
    const mcpTokenReader = (
      request: PlatformRequest,
      _reply: unknown,
      next: (error?: unknown) => void,
    ): void => {
      const [path = ''] = request.url.split('?', 1);
      const declared = this.declared.filter((_endpoint, index) => this.paths[index]?.matches(path));
      // Where the paths of two endpoints fit, only the router knows whose audience the token must have.
      const endpoint = declared.length === 1 && this.endpoints.get(declared[0] as McpEndpointOptions);
      if (endpoint && request.headers.authorization) endpoint.readToken(request).then(() => next(), next);
      else next();
    };
    if (adapter.getType() !== 'fastify') return void adapter.use(mcpTokenReader);
    (adapter.getInstance() as { addHook(name: string, hook: unknown): void }).addHook(
      'onRequest',
      mcpTokenReader,
    );
  }

  private protect(resolve: (token: InjectionToken) => TokenVerifier): ProtectedResources | undefined {
    const { options, runtime } = this.serverHost.app;
    if (options.auth) {
      const { verifier } = options.auth;
      const instance = typeof verifier === 'object' ? verifier : resolve(verifier);
      return new ProtectedResources(this.declared, options.auth, instance, runtime.log);
    }
    if (this.declared.some(({ resource, scopePrefix }) => resource ?? scopePrefix))
      throw new Error(
        'endpoints: resource and scopePrefix protect nothing without server.auth. Set it, or remove them.',
      );
    return undefined;
  }

  /** Straight on the platform, and so outside the prefix and the guards. */
  private mountMetadata(adapter: HttpServer, path: string, metadata: string): void {
    const headers = { ...JSON_TYPE, 'access-control-allow-origin': '*' };
    const handler = async (request: PlatformRequest, reply: PlatformReply): Promise<void> =>
      this.exchangeOf(request, reply).send(200, metadata, headers);
    Reflect.defineMetadata(OWN_ROUTE, true, handler);
    adapter.get(path, handler);
  }
}
