import type { EventEmitter } from 'node:events';
import { IncomingMessage, ServerResponse } from 'node:http';
import type { HttpAdapterHost } from '@nestjs/core';
import type { Call } from '../../call/call.js';
import { ToolError } from '../../call/tool.error.js';
import { assertInternal } from '../../support/internals.js';
import { unknownAdapter, USE_KNOWN_ADAPTER } from '../../support/platforms.js';
import type { Entrance } from './inner-exchange.js';
import { addCaller, journeyOf, type PlatformRequest } from './journey.js';
import { NodePlatform } from './node-platform.js';

interface Fastify {
  addHook(
    name: 'onRequest',
    hook: (request: PlatformRequest, reply: unknown, done: () => void) => void,
  ): void;
  ready(): PromiseLike<unknown>;
  findRoute(route: { method: string; url: string }): { params: object } | null;
}

interface ExpressLayer {
  /** It is mounted on the root. */
  readonly slash?: boolean;
  match(path: string): boolean;
  readonly route?: { readonly path: unknown; readonly methods: Record<string, boolean> };
}

/** The app's HTTP server, as route tools enter it. It need not listen. */
export class AppServer {
  private started = false;
  private ready?: Promise<unknown>;
  private hasRouteTools = false;
  private node?: NodePlatform;
  private knownEntrance?: Entrance;
  private express?: { literals: Set<string>; mounted: ExpressLayer[] };

  constructor(private readonly host: HttpAdapterHost) {}

  get exists(): boolean {
    return Boolean(this.host.httpAdapter);
  }

  get entrance(): Entrance {
    const adapter = this.host.httpAdapter;
    const express =
      adapter.getType() === 'express'
        ? adapter.getInstance<{ request: object; response: object }>()
        : undefined;
    return (this.knownEntrance ??= {
      server: adapter.getHttpServer() as EventEmitter,
      Request: express
        ? withPrototype(IncomingMessage, express.request)
        : (this.node?.Request ?? IncomingMessage),
      Response: express ? withPrototype(ServerResponse, express.response) : ServerResponse,
    });
  }

  /** Fastify wraps Node's request in one of its own. Call this early, so that the app's hooks see that one complete. */
  install(): void {
    this.hasRouteTools = true;
    // A testing module gets its adapter later.
    if (!this.exists) return void this.host.init$.subscribe(() => this.exists && this.install());
    this.fastify?.addHook('onRequest', (request, _reply, done) => {
      const journey = journeyOf(request);
      if (journey) addCaller(request, journey);
      journey?.query.restore(request.query);
      done();
    });
  }

  /** Before the bootstrap hooks, Nest has not yet added its handlers for errors. */
  start(): void {
    this.started = this.exists;
    if (!this.started || !this.hasRouteTools) return;
    const adapter = this.host.httpAdapter;
    const unknown = unknownAdapter(adapter.getType());
    if (unknown) {
      throw new Error(
        `${unknown} @RouteTool cannot keep an argument from leading to another of its routes. ${USE_KNOWN_ADAPTER}, or write a @Tool.`,
      );
    }
    if (adapter.getType() === 'node') this.node = new NodePlatform(adapter);
  }

  async whenReady({ operation }: Call): Promise<void> {
    if (!this.started) {
      const why = this.exists
        ? 'the app is still starting. Call it from onApplicationBootstrap or later.'
        : 'this app has no HTTP server. Give bootstrapStdio a configure function that does all that main.ts does, or in a test use createNestApplication().';
      throw new ToolError(`${operation.displayName} is a route, and ${why}`, { code: 'NOT_READY' });
    }
    if (this.fastify) await (this.ready ??= Promise.resolve(this.fastify.ready()));
  }

  /**
   * Whether something has this very path to itself, as it does not have the same path with `other` values. It may be
   * a handler of the platform's, which meets no Nest guard.
   */
  isTaken(method: string, path: string, other: () => string): boolean {
    if (this.node) return this.node.isTaken(method, path, other);
    const found = this.fastify?.findRoute({ method, url: path });
    if (found !== undefined) return found !== null && Object.keys(found.params).length === 0;
    const { literals, mounted } = (this.express ??= this.expressLayers());
    return (
      [method, '_all'].some((verb) => literals.has(`${verb} ${path}`.toLowerCase())) ||
      mounted.some((layer) => layer.match(path) && !layer.match(other()))
    );
  }

  private get fastify(): Fastify | undefined {
    const adapter = this.host.httpAdapter;
    return adapter.getType() === 'fastify' ? adapter.getInstance<Fastify>() : undefined;
  }

  /** The paths are in lower case and with no slash at the end, as Express compares them by default. */
  private expressLayers(): NonNullable<AppServer['express']> {
    const adapter = this.host.httpAdapter;
    const stack = adapter.getInstance<{ router?: { stack?: ExpressLayer[] } }>().router?.stack;
    assertInternal(Array.isArray(stack), 'express', 'app.router.stack');
    const paths = stack.flatMap(({ route }) =>
      Object.keys(route?.methods ?? {}).flatMap((verb) =>
        [route?.path].flat().map((path) => `${verb} ${String(path).replace(/\/$/, '')}`.toLowerCase()),
      ),
    );
    return { literals: new Set(paths), mounted: stack.filter(({ route, slash }) => !route && !slash) };
  }
}

/** Express gives each request and response its own prototype, which is slow unless they have it from the start. */
function withPrototype<Base extends new (argument: never) => object>(base: Base, prototype: object): Base {
  // `Reflect.construct` would be as slow again.
  function Made(this: object, argument: unknown): void {
    Reflect.apply(base, this, [argument]);
  }
  Made.prototype = prototype;
  return Made as unknown as Base;
}
