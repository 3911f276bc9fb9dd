import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { options, texts } from '../support/check-options.js';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject, toJson } from '../support/json.js';
import type { ToolDefinition } from './tool.types.js';

export const PAGE_TYPE = 'text/html;profile=mcp-app';
/** The capability of a client that supports MCP Apps. */
export const SHOWS_PAGES = { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: [PAGE_TYPE] } } };

/** A tool's page, and whom the tool is for. */
export interface ToolUiOptions {
  /** The page, as HTML or as the URL of a file, which is read at boot. */
  html?: string | URL;
  /** The origins that the page may use. Default: none. */
  csp?: Partial<
    Record<'connectDomains' | 'resourceDomains' | 'frameDomains' | 'baseUriDomains', readonly string[]>
  >;
  /** What the page asks the browser for, such as `{ clipboardWrite: {} }`. */
  permissions?: Partial<Record<'camera' | 'microphone' | 'geolocation' | 'clipboardWrite', object>>;
  /** An origin of its own for the page, in the form that the host prescribes. */
  domain?: string;
  prefersBorder?: boolean;
  /** Who is offered the tool. With `['app']`, only pages are. It is no access control. Default: both. */
  visibility?: readonly ('model' | 'app')[];
}

/** A tool's page, as a resource. */
interface Page {
  readonly uri: string;
  readonly html: string;
  readonly _meta?: JsonObject;
}

/** On a tool's `_meta.ui`, where JSON does not show it, and every copy of the tool finds it. */
const PAGE = Symbol.for('nestjs-mcp-tools.page');

const wish = z.strictObject({});
export const uiOption = options({
  html: z.custom(
    (html) => isFileUrl(html) || (typeof html === 'string' && html.includes('<')),
    "expected HTML, or a file's URL such as new URL('./page.html', import.meta.url)",
  ),
  csp: options({
    connectDomains: texts,
    resourceDomains: texts,
    frameDomains: texts,
    baseUriDomains: texts,
  }).partial(),
  permissions: options({ camera: wish, microphone: wish, geolocation: wish, clipboardWrite: wish }).partial(),
  domain: z.string().min(1),
  prefersBorder: z.boolean(),
  visibility: z.array(z.enum(['model', 'app'])).min(1),
})
  .partial()
  .refine(
    ({ html, visibility, ...ofPage }) => html || Object.values(ofPage).every((value) => value === undefined),
    'html is missing, and all options but visibility are about it',
  );

/** A tool's `_meta` with what its `ui` option says. */
export function metaWithUi(
  name: string,
  { html, visibility, ...settings }: ToolUiOptions,
  given?: JsonObject,
): JsonObject {
  const ui: JsonObject = { ...(isObject(given?.ui) && given.ui), ...(visibility && { visibility }) };
  if (html === undefined) return { ...given, ui };
  const uri = `ui://pages/${name}.html`;
  const ofPage = toJson(settings) as JsonObject;
  const page: Page = {
    uri,
    html: isFileUrl(html) ? readPage(html) : String(html),
    ...(Object.keys(ofPage).length > 0 && { _meta: { ui: ofPage } }),
  };
  ui.resourceUri = uri;
  // Hosts from before the key `ui` read the second one.
  return { ...given, ui: Object.defineProperty(ui, PAGE, { value: page }), 'ui/resourceUri': uri };
}

/** The page of a tool that has the `ui` option. That of a remote tool is its server's resource. */
export function pageOf({ _meta }: ToolDefinition): Page | undefined {
  return (_meta?.ui as { [PAGE]?: Page } | undefined)?.[PAGE];
}

/** False for a tool, local or remote, that is meant only for pages. */
export function isForModels(tool: ToolDefinition): boolean {
  return isFor('model', tool);
}

export function isFor(reader: 'model' | 'app', { _meta }: ToolDefinition): boolean {
  const visibility = isObject(_meta?.ui) && _meta.ui.visibility;
  return !Array.isArray(visibility) || visibility.includes(reader);
}

function isFileUrl(html: unknown): boolean {
  return String(html).startsWith('file:');
}

function readPage(url: string | URL): string {
  const path = fileURLToPath(String(url));
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    throw new Error(
      (cause as NodeJS.ErrnoException).code === 'ENOENT'
        ? `ui.html: ${path} is missing. Have the build copy it, as with compilerOptions.assets in nest-cli.json.`
        : `ui.html: ${path} cannot be read as UTF-8 text: ${messageOf(cause)}`,
      { cause },
    );
  }
}
