import { randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { BlockList, isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import type { PlatformRequest } from '../server/http/exchange.js';
import { cookiesIn } from '../support/credentials.js';
import { isLocalHost } from '../support/local-host.js';
import { digest } from '../support/text.js';
import { PAGE_HEADER } from './console.types.js';

/** Why the console refuses a request. */
export interface Denial {
  readonly status: number;
  readonly message: string;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Headers that a proxy adds. One on this machine connects from loopback, whoever its client is. */
const FROM_PROXY = /^(forwarded|via|x-forwarded-.*|x-envoy-.*|.*-(real|client|connecting)-ip)$/;

const NOT_DIRECT: Denial = {
  status: 403,
  message:
    'The console answers only requests that come straight from this machine to localhost. To reach it from elsewhere, or into a container, set allowRemote and a guard.',
};
export const NO_KEY: Denial = {
  status: 403,
  message:
    'The console needs its key. Open the link that the app has written to its log as it started, in the line "MCP console: …?key=…". That line needs the log level "log".',
};
const OTHER_SITE: Denial = { status: 403, message: "This is for the console's own page." };

/** Refuses a request unless it comes straight from this machine, to a local host name. */
export function unlessDirect({ headers, socket }: PlatformRequest): Denial | undefined {
  const address = socket?.remoteAddress;
  const isDirect =
    address !== undefined &&
    LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4') &&
    isLocalHost(hostOf(headers)) &&
    !Object.keys(headers).some((name) => FROM_PROXY.test(name));
  return isDirect ? undefined : NOT_DIRECT;
}

/** Refuses what the console's page has not sent. CORS may let any site send its header, so the origin counts too. */
export function unlessFromPage({ headers }: PlatformRequest): Denial | undefined {
  const { origin, 'sec-fetch-site': site } = headers;
  // Browsers say `sec-fetch-site` only over HTTPS and to localhost. It holds even if a proxy has changed the host.
  const isSameOrigin = site ? site === 'same-origin' : !origin || origin.split('://')[1] === hostOf(headers);
  return isSameOrigin && headers[PAGE_HEADER] ? undefined : OTHER_SITE;
}

function hostOf(headers: PlatformRequest['headers']): string {
  return String(headers.host ?? headers[':authority']);
}

const KEY = /^[\w-]{43}$/;
const COOKIE_DAYS = 30;

/** The secret that opens the console. A proxy on this machine makes any visitor look local, but cannot give them this. */
export class ConsoleKey {
  readonly value = storedKey();
  /** Cookies ignore the port, so two apps on one machine need a name each. */
  private readonly cookieName = `mcp-console-${digest(process.cwd()).slice(0, 8)}`;

  /** Compares hashes, so that the time it takes says nothing about the key. */
  is(given: string): boolean {
    return digest(given) === digest(this.value);
  }

  isInCookieOf({ headers }: PlatformRequest): boolean {
    return cookiesIn(headers.cookie ?? '').some(
      ([name, value]) => name === this.cookieName && this.is(value),
    );
  }

  /** The value of `Set-Cookie`. The browser sends it only to `path`, so the app's other routes never see the key. */
  cookieFor(path: string): string {
    const within = path.replace(/\/$/, '').replaceAll(';', '%3B');
    return `${this.cookieName}=${this.value}; Path=${within}; Max-Age=${COOKIE_DAYS * 86_400}; HttpOnly; SameSite=Lax`;
  }
}

/** Each project has a file that only its user can read, so that the key survives a restart in watch mode. */
function storedKey(): string {
  const fresh = randomBytes(32).toString('base64url');
  try {
    const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
    const file = join(cache, 'nestjs-mcp-tools', `console-key-v1-${digest(process.cwd())}`);
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const stored = readFileSync(file, { encoding: 'utf8', flag: 'a+' }).trim();
    if (KEY.test(stored)) return stored;
    chmodSync(file, 0o600);
    writeFileSync(file, fresh);
  } catch {
    // Where nothing can be written, the key lasts as long as the process.
  }
  return fresh;
}
