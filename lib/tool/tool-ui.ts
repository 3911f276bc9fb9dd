import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { onUse, options, texts } from '../support/check-options.js';
import { messageOf } from '../support/errors.js';
import { isObject, type JsonObject, toJson } from '../support/json.js';
import type { ToolDefinition } from './tool.types.js';

/** The MIME type of a page: the HTML of an MCP App, which a host shows with a tool's result. */
export const PAGE_TYPE = 'text/html;profile=mcp-app';
/** The capability of a client that supports MCP Apps. */
export const SHOWS_PAGES = { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: [PAGE_TYPE] } } };

/** The `ui` option, which makes a tool an MCP App: its page, and who is offered the tool. */
export interface ToolUiOptions {
  /**
   * The page, as HTML or as the URL of a file. The file is read at boot, and a missing one stops the boot. In
   * a CommonJS app, write `pathToFileURL(join(__dirname, 'chart.html'))`.
   *
   * The page is the resource `ui://pages/<tool>/<hash>.html`, which this package's endpoints serve and the
   * bridges do not. Hosts cache a page by its URI, so the hash changes with the HTML and the options. A URI
   * with any other hash gives the current page, for chats that are still open. During a rolling deployment,
   * an old replica may therefore give its own page for the new URI, with `ttlMs: 0`.
   */
  html?: string | URL;
  /** The origins that the page may use. Default: none. */
  csp?: Partial<
    Record<'connectDomains' | 'resourceDomains' | 'frameDomains' | 'baseUriDomains', readonly string[]>
  >;
  /** What the page asks the browser for, such as `{ clipboardWrite: {} }`. */
  permissions?: Partial<Record<'camera' | 'microphone' | 'geolocation' | 'clipboardWrite', object>>;
  /** An origin of its own for the page, in the form that the host prescribes. */
  domain?: string;
  /** Asks the host to draw a border around the page. */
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

/** The key of the `Page` on a tool's `_meta.ui`. A symbol keeps it out of JSON, and every copy of the tool shares it. */
const PAGE = Symbol.for('nestjs-mcp-tools.page');

const permission = z.strictObject({});
export const uiOption = onUse(() =>
  options({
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
    permissions: options({
      camera: permission,
      microphone: permission,
      geolocation: permission,
      clipboardWrite: permission,
    }).partial(),
    domain: z.string().min(1),
    prefersBorder: z.boolean(),
    visibility: z.array(z.enum(['model', 'app'])).min(1),
  })
    .partial()
    .refine(
      ({ html, visibility, ...pageOptions }) =>
        html || Object.values(pageOptions).every((value) => value === undefined),
      'html is missing, and all options but visibility are about it',
    ),
);

/** Adds a tool's `ui` option to its `_meta`, and reads the page's file if it has one. */
export function metaWithUi(
  name: string,
  { html, visibility, ...settings }: ToolUiOptions,
  given?: JsonObject,
): JsonObject {
  const ui: JsonObject = { ...(isObject(given?.ui) && given.ui), ...(visibility && { visibility }) };
  if (html === undefined) return { ...given, ui };
  const pageOptions = toJson(settings) as JsonObject;
  const content = {
    html: isFileUrl(html) ? readPage(html) : String(html),
    ...(Object.keys(pageOptions).length > 0 && { _meta: { ui: pageOptions } }),
  };
  // Hosts cache a page by its URI.
  const uri = `ui://pages/${name}/${hash('sha256', JSON.stringify(content)).slice(0, 12)}.html`;
  const page: Page = { uri, ...content };
  ui.resourceUri = uri;
  // Older hosts read `ui/resourceUri`, and not `ui.resourceUri`.
  return { ...given, ui: Object.defineProperty(ui, PAGE, { value: page }), 'ui/resourceUri': uri };
}

/** The page of a tool that has the `ui` option. A remote tool has none here, since its server serves the page. */
export function pageOf({ _meta }: ToolDefinition): Page | undefined {
  return (_meta?.ui as { [PAGE]?: Page } | undefined)?.[PAGE];
}

/** The name of the tool whose page has this URI, or had it in an earlier version. An open chat still asks for that one. */
export function toolNameIn(pageUri: string): string | undefined {
  return /^ui:\/\/pages\/([\w.-]+)(?:\/[0-9a-f]{12})?\.html$/.exec(pageUri)?.[1];
}

/** A page's URI, or a gateway's for it, without the part that changes with the HTML. */
export function withoutPageHash(uri: string): string {
  return uri.replace(/(\bpages\/[\w.-]+)\/[0-9a-f]{12}\.html$/, '$1.html');
}

/** False for a tool, local or remote, that is meant only for pages. */
export function isForModels(tool: Pick<ToolDefinition, '_meta'>): boolean {
  return isFor('model', tool);
}

/** Whether a tool's `ui.visibility` offers it to the model, or to apps. */
export function isFor(reader: 'model' | 'app', { _meta }: Pick<ToolDefinition, '_meta'>): boolean {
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
