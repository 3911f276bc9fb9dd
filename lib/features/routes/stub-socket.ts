import { Writable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { nextTurn, shouldYield } from '../../support/turns.js';

/** The connection under a request that never left the process. It answers for the caller's, and sends nothing. */
export class StubSocket extends Writable {
  readonly remoteAddress?: string;
  private readonly real?: Partial<TLSSocket>;

  /** A caller with no connection has no address, unless it gives an `ip`. So it is never taken for localhost. */
  constructor(
    caller: { socket?: Partial<TLSSocket>; ip?: string } | undefined,
    private readonly onDestroyed: (error: Error | null) => void,
  ) {
    super({ decodeStrings: false });
    this.real = caller?.socket;
    this.remoteAddress = this.real ? this.real.remoteAddress : caller?.ip;
  }

  /** Body parsers take a request on a socket that is not readable for one that has been read. */
  get readable(): boolean {
    return !this.destroyed;
  }

  get remotePort(): number | undefined {
    return this.real?.remotePort;
  }

  get remoteFamily(): string | undefined {
    return this.real?.remoteFamily;
  }

  get localAddress(): string | undefined {
    return this.real?.localAddress;
  }

  get localPort(): number | undefined {
    return this.real?.localPort;
  }

  get encrypted(): boolean | undefined {
    return this.real?.encrypted;
  }

  get authorized(): boolean | undefined {
    return this.real?.authorized;
  }

  getPeerCertificate(detailed = false): object {
    return this.real?.getPeerCertificate?.(detailed) ?? {};
  }

  address(): object {
    return this.real?.address?.() ?? {};
  }

  /** The call has a timeout of its own. */
  setTimeout(): this {
    return this;
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  pause(): this {
    return this;
  }

  resume(): this {
    return this;
  }

  destroySoon(): void {
    this.destroy();
  }

  override _destroy(error: Error | null, done: () => void): void {
    this.onDestroyed(error);
    done();
  }

  override _writev(_chunks: unknown, done: () => void): void {
    // A stream that needs no I/O would otherwise keep the event loop to itself.
    if (shouldYield()) void nextTurn().then(done);
    else done();
  }
}
