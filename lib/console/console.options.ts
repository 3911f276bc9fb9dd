import type { ModuleMetadata } from '@nestjs/common';
import { z } from 'zod';
import { aFunction, options } from '../support/check-options.js';

/** The options of `McpConsoleModule.forRoot`. */
export interface McpConsoleOptions {
  /** Below the global prefix. Default: `'mcp-console'`. */
  path?: string;
  /** Applied to the page and to its data, such as `UseGuards(AdminGuard)` or `Public()`. */
  decorators?: readonly (MethodDecorator | ClassDecorator)[];
  /** Modules that those guards inject from. */
  imports?: ModuleMetadata['imports'];
  /**
   * Also answers other machines, requests through a proxy, and in production. A guard among the `decorators`
   * takes the place of the key, and covers the page and all of its data.
   *
   * The keys and tokens in `mcpServers` are replaced with `[secret]` in errors, descriptions and arguments,
   * if they have at least 8 characters. A name or a path is never masked, and nor is another secret that one
   * of the app's errors quotes.
   */
  allowRemote?: boolean;
  /** Keeps each call's arguments for the list of calls. They may hold users' data. Default: `false`. */
  recordArguments?: boolean;
}

export const DEFAULT_PATH = 'mcp-console';

export const consoleOptions = options({
  path: z.string().regex(/^[\w./~-]*[\w~-][\w./~-]*$/, 'expected a path such as mcp-console or admin/tools'),
  decorators: z.array(aFunction),
  imports: z.array(z.unknown()),
  allowRemote: z.boolean(),
  recordArguments: z.boolean(),
}).partial();
