import { type DynamicModule, Module, type Type } from '@nestjs/common';
import { ApplicationConfig, ModuleRef } from '@nestjs/core';
import { ownController } from '../nest/own-route.js';
import { declaredEnhancers } from '../nest/pipeline/method-target.js';
import { checkOptions } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { consoleOptions, DEFAULT_PATH, type McpConsoleOptions } from './console.options.js';
import { ConsoleService } from './console.service.js';

/** A page for developers, on which to see every tool, try it, and find out why a call failed. */
@Module({})
export class McpConsoleModule {
  /** Without `allowRemote`, it answers only requests from this machine that have the key from the log, and never in production. */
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
