import type { Type } from '@nestjs/common';
import { NEST } from '../nest/nest-metadata.js';
import { ownController } from '../server/http/own-controller.js';
import { DEFAULT_PATH, type McpConsoleOptions } from './console.options.js';
import { ConsoleService } from './console.service.js';

/** The page, its script and its data are one route, so that none of them can be less protected than another. */
export function consoleController({ path = DEFAULT_PATH, decorators, allowRemote }: McpConsoleOptions): Type {
  const controller = ownController({
    name: 'McpConsoleController',
    path,
    decorators,
    service: ConsoleService,
    handle: (service, request, reply) => service.handle(request, reply),
  });
  const guards = Reflect.getMetadata(NEST.guards, controller.prototype.handle) as unknown[] | undefined;
  if (allowRemote && !guards?.length)
    throw new Error(
      "allowRemote shows every tool, and the errors of all users' calls, to the network. Add a guard that lets only your developers in, as in decorators: [UseGuards(AdminGuard)].",
    );
  return controller;
}
