import { randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import type { PlatformRequest } from '../server/http/exchange.js';
import { cookiesIn } from '../support/secret-names.js';
import { digest } from '../support/text.js';

const KEY = /^[\w-]{43}$/;
const COOKIE_DAYS = 30;

/** The secret that opens the console. A proxy on this machine makes any visitor look local, but cannot give them this. */
export class ConsoleKey {
  readonly value = storedKey();
  /** Cookies ignore the port, so two apps on one machine need a name each. */
  private readonly cookieName = `mcp-console-${digest(process.cwd()).slice(0, 8)}`;

  /** Hashed, so that the time of the comparison says nothing about the key. */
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
