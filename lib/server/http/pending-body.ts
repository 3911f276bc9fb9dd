import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { type Holder, Share, type SharedLimit } from '../../support/shared-limit.js';
import { memoryOf } from '../../support/size.js';
import { ensureClose, isClosed } from './response-close.js';

interface Sender {
  readonly headers: IncomingHttpHeaders;
  readonly ip?: string;
}

/** A body this small takes less memory than its connection does. */
const SMALL_BYTES = 1024;

const bodies = new WeakMap<object, PendingBody>();

/** Tells clients apart before anything has been verified. It decides who has to wait, and never who may call. */
export function holderOf(request: Sender): Holder {
  const { authorization, 'x-api-key': key, 'mcp-session-id': session } = request.headers;
  return { holderNames: () => [String(authorization ?? key ?? session ?? request.ip)] };
}

/** Counts a request's body against `limits.maxPendingBytes`, from its first byte until its response is over. */
export class PendingBody {
  /** What the parsed body takes. */
  memory = 0;
  private readonly share: Share;
  private received = 0;
  private fits?: boolean;

  private constructor(
    pool: SharedLimit,
    request: Sender,
    private readonly response: ServerResponse,
  ) {
    this.share = new Share(pool, holderOf(request));
    bodies.set(request, this);
    ensureClose(response);
    response.on('close', () => this.share.resize(0));
  }

  /** `undefined` for a body that is too small to count. */
  static start(pool: SharedLimit, request: Sender, response: ServerResponse): PendingBody | undefined {
    const isSmall = Number(request.headers['content-length']) <= SMALL_BYTES;
    return isSmall ? undefined : new PendingBody(pool, request, response);
  }

  static of(request: unknown): PendingBody | undefined {
    return bodies.get(request as object);
  }

  hasRoomForChunk(chunk: Buffer | string): boolean {
    return this.resize((this.received += chunk.length));
  }

  /** Once parsed, the body is held as values too. Its first answer stands. */
  hasRoomForParsed(body: unknown): boolean {
    return (this.fits ??= this.resize((this.memory = Math.max(this.received, memoryOf(body)))));
  }

  private resize(bytes: number): boolean {
    // After its `close`, nothing would give the share back.
    if (isClosed(this.response) || this.received <= SMALL_BYTES) return true;
    if (this.share.tryResize(bytes)) return true;
    this.share.resize(0);
    return false;
  }
}
