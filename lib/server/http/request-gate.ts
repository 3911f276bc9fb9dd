import {
  isJsonContentType,
  localhostAllowedOrigins,
  validateHostHeader,
  validateOriginHeader,
} from '@modelcontextprotocol/server';
import { dropAbsentNulls } from '../../protocol/repair-client-message.js';
import { isObject } from '../../support/json.js';
import {
  checkShape,
  CLOSING,
  NOT_JSON,
  NOT_JSON_RPC,
  type Refusal,
  refusal,
  requestIdOf,
  WRONG_TYPE,
} from '../refusal.js';
import type { ServerHost } from '../server-host.js';
import { bodyRefusalOf } from './body-parsing.js';
import type { Exchange } from './exchange.js';

const METHODS = ['GET', 'POST', 'DELETE'];

/** The checks that every request passes first, whichever path then answers it. Both paths get its body tidied. */
export class RequestGate {
  private readonly origins: string[];
  private readonly originHosts: string[];
  private readonly hosts?: string[];

  constructor(private readonly serverHost: ServerHost) {
    const { allowedOrigins = [], allowedHosts } = serverHost.app.options;
    const bare = allowedOrigins.filter((entry) => !entry.includes('://') && entry !== '*');
    this.origins = allowedOrigins.map((entry) => entry.toLowerCase().replace(/\/$/, ''));
    this.originHosts = [...localhostAllowedOrigins(), ...bare.map(hostnameOf)];
    this.hosts = allowedHosts?.map(hostnameOf);
  }

  check(exchange: Exchange): Refusal | undefined {
    return (
      this.checkOrigin(exchange) ??
      this.checkHost(exchange) ??
      this.checkContent(exchange) ??
      this.checkClosing(exchange)
    );
  }

  private checkOrigin(exchange: Exchange): Refusal | undefined {
    const origin = exchange.header('origin');
    const listed = !origin || this.origins.includes('*') || this.origins.includes(origin.toLowerCase());
    if (!listed && !validateOriginHeader(origin, this.originHosts).ok) {
      return refusal(
        403,
        'This Origin is not allowed. The server lists those that are in server.allowedOrigins.',
      );
    }
    return undefined;
  }

  checkHost(exchange: Exchange): Refusal | undefined {
    if (
      this.hosts &&
      !validateHostHeader(exchange.header('host') ?? exchange.header(':authority'), this.hosts).ok
    ) {
      return refusal(
        403,
        'This Host is not allowed. The server lists those that are in server.allowedHosts.',
      );
    }
    return undefined;
  }

  private checkContent(exchange: Exchange): Refusal | undefined {
    const { request } = exchange;
    if (!METHODS.includes(request.method))
      return refusal(405, 'Method not allowed.', { allow: METHODS.join(', ') });
    if (request.method !== 'POST') return undefined;
    const unread = bodyRefusalOf(request);
    if (unread) return unread;
    const type = exchange.header('content-type');
    if (type !== 'application/json' && !isJsonContentType(type)) return WRONG_TYPE;
    const { body } = request;
    if (body === undefined) return NOT_JSON;
    // The SDK would repeat such an id in its refusal, which clients then cannot read.
    if (isObject(body) && typeof body.id === 'number' && !Number.isSafeInteger(body.id)) return NOT_JSON_RPC;
    const length = exchange.header('content-encoding') ? undefined : exchange.header('content-length');
    const tooCostly = checkShape(body, this.serverHost.app.runtime.limits, Number(length ?? Infinity));
    if (!tooCostly) dropAbsentNulls(body);
    return tooCostly;
  }

  /** Answers and cancellations still get in, for the calls that are being waited for. */
  private checkClosing({ request: { method, body } }: Exchange): Refusal | undefined {
    if (!this.serverHost.closing) return undefined;
    return method === 'GET' || [body].flat().some((message) => requestIdOf(message) !== undefined)
      ? CLOSING
      : undefined;
  }
}

function hostnameOf(entry: string): string {
  return new URL(entry.includes('://') ? entry : `http://${entry}`).hostname;
}
