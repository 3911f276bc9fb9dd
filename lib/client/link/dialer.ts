import {
  ProtocolErrorCode,
  type Transport,
  type VersionNegotiationOptions,
} from '@modelcontextprotocol/client';
import { isObject } from '../../tool/json.js';
import { DEFAULT_LIMITS, type Limits } from '../../tool/runtime.js';
import { MODERN_VERSION } from '../../tool/tool-listing.js';
import { messageOf } from '../../tool/tool.error.js';
import { asFault, type Fault, faultOf, suggestsOtherServer } from '../fault.js';
import { DEFAULT_CONNECT_TIMEOUT_MS, type McpServerEntry } from '../server-entry.js';
import { ChildTransport } from '../transports/child.transport.js';
import { HttpAccess } from '../transports/http-access.js';
import { HttpTransport } from '../transports/http.transport.js';
import { ENVELOPE_BYTES } from '../transports/oversized.js';
import { SseTransport } from '../transports/sse.transport.js';
import { Link, type LinkOptions } from './link.js';
import { asNoCaller } from './no-caller.js';

/** A way to open a connection. `sse` is the older transport, which has only the legacy era. */
type Approach = 'auto' | 'modern' | 'legacy' | 'sse';

/** Short, since many 2025 servers on stdio ignore a request that they do not know. A slow one loses nothing by it. */
const PROBE_MS = 1500;
const { UnsupportedProtocolVersion } = ProtocolErrorCode;

/** Opens links to one server, finding its transport and its protocol era. It knows every link that is still open. */
export class Dialer {
  readonly http?: HttpAccess;
  private readonly links = new Set<Link>();
  private readonly limit: number;

  constructor(
    private readonly entry: McpServerEntry,
    limits: Limits,
    private readonly options: LinkOptions,
  ) {
    // A small limit on results must not cut the list short.
    this.limit =
      Math.max(entry.maxResultBytes ?? limits.maxResultBytes, DEFAULT_LIMITS.maxResultBytes) + ENVELOPE_BYTES;
    if ('url' in entry && entry.url) this.http = new HttpAccess(entry, this.limit);
  }

  /** Rejects with a `Fault`. The signal hangs up the link, also after this has returned it. */
  async dial(signal: AbortSignal, timeoutMs: number): Promise<Link> {
    const faults = new Map<Approach, Fault>();
    let approach: Approach | undefined =
      this.http?.entry.type === 'sse' ? 'sse' : (this.entry.protocol ?? 'auto');
    while (approach && !faults.has(approach) && !signal.aborted) {
      const link = new Link(this.options, this.negotiationFor(approach));
      try {
        const transport = await this.transportFor(approach, link);
        signal.throwIfAborted();
        this.links.add(link);
        signal.addEventListener('abort', () => void this.hangUp(link));
        await link.connect(transport, timeoutMs);
        return link;
      } catch (error) {
        const known = faultOf(error);
        const fault = (!known || known.kind === 'lost' ? link.crash : undefined) ?? asFault(error);
        faults.set(approach, fault);
        void this.hangUp(link);
        approach = this.nextApproach(approach, error, fault);
      }
    }
    // That a server has no older transport either is no news.
    if (faults.size > 1) faults.delete('sse');
    throw [...faults.values()].at(-1) ?? signal.reason;
  }

  async hangUp(link: Link): Promise<void> {
    await asNoCaller(() => link.close());
    this.links.delete(link);
  }

  async hangUpAll(): Promise<void> {
    await Promise.all([...this.links].map((link) => this.hangUp(link)));
  }

  private transportFor(approach: Approach, { flights }: Link): Transport | Promise<Transport> {
    const { entry, http } = this;
    if (http) return approach === 'sse' ? new SseTransport(http, flights) : new HttpTransport(http, flights);
    if ('transport' in entry) return entry.transport();
    return new ChildTransport(entry as Extract<McpServerEntry, { command: string }>, this.limit);
  }

  private nextApproach(failed: Approach, error: unknown, fault: Fault): Approach | undefined {
    const { protocol = 'auto' } = this.entry;
    const code = isObject(error) ? error.code : undefined;
    const wantsModern =
      code === UnsupportedProtocolVersion || messageOf(error).includes(`${UnsupportedProtocolVersion}`);
    if (protocol === 'auto' && wantsModern) return 'modern';
    if (protocol !== 'modern' && suggestsOtherServer(fault)) return 'sse';
    // The probe itself upsets some 2025 servers: they crash, hang or answer 500.
    const ofProbe = !this.http || messageOf(error).startsWith('Version negotiation');
    const upset = ofProbe && (fault.kind === 'lost' || fault.kind === 'answered');
    return failed === 'auto' && upset ? 'legacy' : undefined;
  }

  private negotiationFor(approach: Approach): VersionNegotiationOptions {
    if (approach !== 'auto') return { mode: approach === 'modern' ? { pin: MODERN_VERSION } : 'legacy' };
    const { connectTimeoutMs = DEFAULT_CONNECT_TIMEOUT_MS } = this.entry;
    return {
      mode: 'auto',
      probe: { timeoutMs: this.http ? Math.max(connectTimeoutMs / 2, PROBE_MS) : PROBE_MS },
    };
  }
}
