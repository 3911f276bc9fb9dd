import { BlockList, isIPv6 } from 'node:net';
import type { PlatformRequest } from '../server/http/exchange.js';
import { PAGE_HEADER } from './console.types.js';

/** Why a request gets nothing. */
export interface Denial {
  readonly status: number;
  readonly message: string;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** No one else can point these names at this machine. */
const LOCAL_HOST = /^(([\w-]+\.)*localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
/** A proxy on this machine connects from loopback, whoever its client is. */
const FROM_PROXY = /^(forwarded|via|x-forwarded-.*|x-envoy-.*|.*-(real|client|connecting)-ip)$/;

const NOT_DIRECT: Denial = {
  status: 403,
  message:
    'The console answers only requests that come straight from this machine to localhost. To reach it from elsewhere, or into a container, set allowRemote and a guard.',
};
export const NO_KEY: Denial = {
  status: 403,
  message:
    'The console needs its key. Open the link that the app has written to its log as it started, in the line "MCP console: …?key=…".',
};
const OTHER_SITE: Denial = { status: 403, message: "This is for the console's own page." };

export function unlessDirect({ headers, socket }: PlatformRequest): Denial | undefined {
  const address = socket?.remoteAddress;
  const isDirect =
    address !== undefined &&
    LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4') &&
    LOCAL_HOST.test(hostOf(headers)) &&
    !Object.keys(headers).some((name) => FROM_PROXY.test(name));
  return isDirect ? undefined : NOT_DIRECT;
}

/** The app's CORS settings may let any site send the page's header, so the origin is checked as well. */
export function unlessFromPage({ headers }: PlatformRequest): Denial | undefined {
  const { origin, 'sec-fetch-site': site } = headers;
  // Browsers say `sec-fetch-site` only over HTTPS and to localhost. It holds even if a proxy has changed the host.
  const isSameOrigin = site ? site === 'same-origin' : !origin || origin.split('://')[1] === hostOf(headers);
  return isSameOrigin && headers[PAGE_HEADER] ? undefined : OTHER_SITE;
}

function hostOf(headers: PlatformRequest['headers']): string {
  return String(headers.host ?? headers[':authority']);
}
