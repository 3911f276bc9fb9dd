import { type DynamicModule, Module } from '@nestjs/common';
import { ApplicationConfig, ModuleRef } from '@nestjs/core';
import { checkOptions } from '../support/check-options.js';
import { withErrorPrefix } from '../support/errors.js';
import { consoleController } from './console.controller.js';
import { consoleOptions, type McpConsoleOptions } from './console.options.js';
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
