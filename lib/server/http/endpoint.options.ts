import { z } from 'zod';
import { joined } from '../../nest/own-route.js';
import { aFunction, options, texts } from '../../support/check-options.js';
import { searchMode } from '../../tool/tool-filter.js';
import { httpUrl, scopePrefix } from '../auth/auth.options.js';
import type { Offer } from '../feature.js';

/** One HTTP endpoint. It is an ordinary route of the app. */
export interface McpEndpointOptions extends Offer {
  /** Below the global prefix. Default: `'mcp'`. */
  path?: string;
  /** Applied to the route, such as `UseGuards(AdminGuard)` or `Public()`. */
  decorators?: readonly (MethodDecorator | ClassDecorator)[];
  /** Its public URL, which gives it its own audience and metadata. Default: `server.auth.resource`. */
  resource?: string;
  /** For an issuer that names scopes after their resource. Default: `server.auth.scopePrefix`. */
  scopePrefix?: string;
}

export const DEFAULT_PATH = 'mcp';

export const endpointsOption = z
  .array(
    options({
      path: z.string().regex(/^[\w./:~-]*$/, 'expected a path such as mcp or admin/mcp'),
      tags: texts.min(1, 'list at least one tag, or leave tags out'),
      search: searchMode,
      decorators: z.array(aFunction),
      resource: httpUrl,
      scopePrefix,
    }).partial(),
  )
  .refine(
    (endpoints) =>
      new Set(endpoints.map(({ path = DEFAULT_PATH }) => joined(path))).size === endpoints.length,
    'two endpoints have the same path. Give each its own',
  );
