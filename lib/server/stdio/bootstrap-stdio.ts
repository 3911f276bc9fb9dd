import type { INestApplication, INestApplicationContext, NestApplicationOptions } from '@nestjs/common';
import { type AbstractHttpAdapter, DiscoveryService, NestFactory } from '@nestjs/core';
import { OWN_ROUTE } from '../../nest/own-route.js';
import { logFailure } from '../../support/log.js';
import { settlesWithin } from '../../support/waiting.js';
import { ServerHost } from '../server-host.js';
import { LineTransport } from './line.transport.js';
import { type ConnectionOptions, serveConnection } from './serve-connection.js';

type Create = Parameters<typeof NestFactory.createApplicationContext>;

/** Who the client is, what it is served, and the options of `NestFactory`. */
export interface StdioOptions extends ConnectionOptions, NestApplicationOptions {
  /**
   * What `main.ts` does before `listen`, such as adding pipes and a serializer. With it, the app gets an HTTP server
   * that never listens. An app with controllers needs it, even if it does nothing.
   */
  configure?(app: INestApplication): unknown;
  /** That server's platform, such as `new FastifyAdapter()` or `new NodeAdapter()`. Default: Express. */
  adapter?: AbstractHttpAdapter;
}

const EXIT_GRACE_MS = 1000;

/**
 * Boots the app with no open port, and serves its tools over stdio. Anything else written to stdout goes to stderr.
 * When stdin ends, the app closes and the process exits.
 */
export async function bootstrapStdio(
  module: Create[0],
  options: StdioOptions = {},
): Promise<INestApplicationContext> {
  const { request, auth, skipGuards, tags, search, maxResultChars, ...appOptions } = options;
  const write = reserveStdout();
  const app = await createApp(module, appOptions);
  const serverHost = serverHostOf(app);
  if (!options.configure) await refuseControllers(app);
  const { limits, log } = serverHost.app.runtime;
  const transport = new LineTransport(process.stdin, write, limits, serverHost.pendingBytes);
  app.enableShutdownHooks(['SIGTERM', 'SIGINT']);
  // Flush stdout: the callback of an empty write runs after those of all earlier writes.
  serverHost.onClose((msLeft) => settlesWithin(msLeft, write('')));

  const stop = async (): Promise<void> => {
    // Answer the open requests before any destroy hook runs, so that `echo … | node main.js` gets its answer.
    if (!(await settlesWithin(limits.shutdownMs, transport.finish()))) await serverHost.app.runtime.drain(0);
    await app.close().catch((error: unknown) => {
      process.exitCode = 1;
      logFailure(log, 'The app did not close cleanly', error);
    });
    // The client has gone, so nothing else would end a process that one of the app's timers keeps alive.
    setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
  };
  let stopping: Promise<void> | undefined;
  const stopOnce = (): void => void (stopping ??= stop());
  process.stdin.on('end', stopOnce).on('error', stopOnce);
  process.stdout.on('error', stopOnce);
  serveConnection(serverHost, transport, { request, auth, skipGuards, tags, search, maxResultChars });
  return app;
}

async function createApp(
  module: Create[0],
  { configure, adapter, ...options }: StdioOptions,
): Promise<INestApplicationContext> {
  if (!configure && !adapter) return NestFactory.createApplicationContext(module, options);
  const app = await (adapter
    ? NestFactory.create(module, adapter, options)
    : NestFactory.create(module, options));
  try {
    await configure?.(app);
  } catch (error) {
    // Remote servers have been started by now, and their children would keep the process alive.
    await app.close();
    throw error;
  }
  return app.init();
}

/** Without `configure`, tools would silently run without the guards, pipes and serializer that `main.ts` sets up. */
async function refuseControllers(app: INestApplicationContext): Promise<void> {
  const types = app
    .get(DiscoveryService, { strict: false })
    .getControllers()
    .map(({ metatype }) => metatype);
  const appsOwn = types.find((type) => !Reflect.hasMetadata(OWN_ROUTE, type?.prototype.handle ?? {}));
  if (!appsOwn) return;
  await app.close();
  throw new Error(
    `This app has controllers, such as ${appsOwn.name}, and what main.ts sets up for them does not apply over stdio. Pass the same set-up, as in bootstrapStdio(AppModule, { configure: (app) => app.useGlobalPipes(new ValidationPipe()) }). If main.ts sets up nothing, pass configure: () => {}.`,
  );
}

/** The app's `ServerHost`. Throws if the app does not import the module. */
export function serverHostOf(app: Pick<INestApplicationContext, 'get'>): ServerHost {
  try {
    return app.get(ServerHost, { strict: false });
  } catch (cause) {
    throw new Error('This app has no tools to serve. Import McpToolsModule.forRoot() in its module.', {
      cause,
    });
  }
}

/** Redirects `process.stdout.write` to stderr, and returns the only function that still writes to stdout. */
function reserveStdout(): (line: Buffer | string) => Promise<void> {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return (line) => new Promise((resolve) => write(line, () => resolve()));
}
