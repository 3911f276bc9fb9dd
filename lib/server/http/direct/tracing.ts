import { type Implementation, type Notification, Server } from '@modelcontextprotocol/server';
import { MODERN_VERSION } from '../../../protocol/era.js';
import { assertMethods, attempt } from '../../../support/errors.js';
import type { DirectRequest } from './regular-request.js';

type SpanOutcome =
  | { type: 'result'; result: object }
  | { type: 'error'; error: { code: number; message: string }; cause: unknown }
  | { type: 'failed'; error: unknown }
  | { type: 'cancelled' | 'closed' | 'delivered' };

export interface Span {
  /** Runs work with this as the active span. */
  run<Result>(work: () => Result): Result;
  /** Only the first outcome counts. */
  end(outcome: SpanOutcome): void;
}

/** The SDK's private `Server._instrumentation`, which makes its spans and metrics. */
interface Instrumentation {
  receive(operation: object): Span;
  send(operation: object): Span;
}

/** OpenTelemetry for the direct path. It uses the SDK's own instrumentation, so both paths give the same spans. */
export class Tracing {
  private readonly instrumentation: Instrumentation;

  constructor(info: Implementation) {
    const server = new Server(info, { openTelemetry: true });
    const instrumentation: unknown = Reflect.get(server, '_instrumentation');
    assertMethods(instrumentation, '@modelcontextprotocol/server', 'Server._instrumentation', [
      'receive',
      'send',
    ]);
    this.instrumentation = instrumentation as Instrumentation;
  }

  /** Starts the span of a request. */
  receive(request: DirectRequest): Span | undefined {
    const { id, name, meta } = request.message;
    return guarded(() =>
      this.instrumentation.receive({
        method: name === undefined ? 'tools/list' : 'tools/call',
        id,
        params: { name },
        meta,
        knownMethod: true,
        httpRequest: request.exchange.request,
        sessionId: request.session?.id,
        protocolVersion: versionOf(request),
      }),
    );
  }

  /** Writes a notification under a span of its own, whose context goes into its `_meta`. */
  send(
    request: DirectRequest,
    { method, params }: Notification,
    write: (traced: Notification) => void,
  ): void {
    const carrier = {};
    const sessionId = request.session?.id;
    const span = guarded(() =>
      this.instrumentation.send({ method, params, carrier, sessionId, protocolVersion: versionOf(request) }),
    );
    try {
      write({ method, params: Object.keys(carrier).length > 0 ? { ...params, _meta: carrier } : params });
      span?.end({ type: 'delivered' });
    } catch (error) {
      span?.end({ type: 'failed', error });
      throw error;
    }
  }
}

function versionOf({ message, session }: DirectRequest): string | undefined {
  return message.era === 'modern' ? MODERN_VERSION : session?.version;
}

/** Starts a span whose errors are swallowed: a sampler or a span processor that throws must not fail the call. */
function guarded(start: () => Span): Span | undefined {
  const span = attempt(start);
  let isOpen = true;
  return (
    span && {
      run: (work) => span.run(work),
      end(outcome) {
        if (isOpen) attempt(() => span.end(outcome));
        isOpen = false;
      },
    }
  );
}
