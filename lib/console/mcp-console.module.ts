import { type DynamicModule, Module, type Type } from '@nestjs/common';
import { ApplicationConfig, ModuleRef } from '@nestjs/core';
import { ownController } from '../nest/own-route.js';
import { declaredEnhancers } from '../nest/pipeline/method-target.js';
import { checkOptions } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { consoleOptions, DEFAULT_PATH, type McpConsoleOptions } from './console.options.js';
import { ConsoleService } from './console.service.js';

/**
 * A page for developers, on which to see every tool, try it, and find out why a call failed.
 *
 * - A form sends what was typed. A number keeps its digits, and text that is not a number stays in its field
 *   with an error. A field that no plain input suits, such as a union, takes JSON.
 * - The page follows a task through a lost connection or a reload. If the connection breaks during any other
 *   call, the page says that no answer came, and does not send the call again.
 * - A hidden tool cannot be tried. "Copy as curl" says so if one command could not do the call, as for a tool
 *   that asks first.
 * - A reference that is pasted under Calls also finds an error that belongs to no call, such as a failed
 *   sign-in.
 * - Servers shows a server's next retry. For a per-user server, it shows whether users can reach it, how many
 *   have a connection, and how many accounts are connected.
 * - Problems keeps up to 200 warnings of the boot and 200 later ones, in the log's words. Those about a
 *   server are set aside once it is back. A server's stderr stays in the log.
 *
 * The page is part of the package, takes about 200 kB compressed, and loads nothing from elsewhere. It needs
 * `JSON.rawJSON`, which the main browsers have had since March 2025. Its route sets its own strict content
 * security policy, so `helmet` needs no change. An app that does not import `nestjs-mcp-tools/console` loads
 * none of it.
 */
@Module({})
export class McpConsoleModule {
  /**
   * Without `allowRemote`, it answers only requests from this machine that have the key from the log, and
   * never in production.
   *
   * A cookie keeps the key in the browser. The key survives a restart, because it is stored for each project
   * under `~/.cache/nestjs-mcp-tools`, or below `XDG_CACHE_HOME`. Delete its file to get a new one.
   */
  static forRoot(options: McpConsoleOptions = {}): DynamicModule {
    return withErrorPrefix('McpConsoleModule.forRoot', () => {
      checkOptions(consoleOptions, options);
      const useFactory = (moduleRef: ModuleRef, config: ApplicationConfig): ConsoleService =>
        new ConsoleService(options, moduleRef, config);
      return {
        module: McpConsoleModule,
        imports: [...(options.imports ?? [])],
        controllers: [consoleController(options)],
        providers: [{ provide: ConsoleService, inject: [ModuleRef, ApplicationConfig], useFactory }],
      };
    });
  }
}

/** The page, its script and its data are one route, so that none of them can be less protected than another. */
function consoleController({ path = DEFAULT_PATH, decorators, allowRemote }: McpConsoleOptions): Type {
  const controller = ownController({
    name: 'McpConsoleController',
    path,
    decorators,
    service: ConsoleService,
    handle: (service, request, reply) => service.handle(request, reply),
  });
  if (allowRemote && declaredEnhancers(controller, controller.prototype.handle).guards.length === 0)
    throw new Error(
      "allowRemote shows every tool, and the errors of all users' calls, to the network. Add a guard that lets only your developers in, as in decorators: [UseGuards(AdminGuard)].",
    );
  return controller;
}
