import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  isSpecType,
  type ProgressToken,
  PROTOCOL_VERSION_META_KEY,
  type RequestId,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import type { Caller } from '../../../call/call.types.js';
import { ENVELOPE_KEYS, type Era, MODERN_VERSION } from '../../../protocol/era.js';
import type { Revision } from '../../../protocol/revisions.js';
import { isObject, isSameJson, type JsonObject } from '../../../support/json.js';
import { TOOL_NAME } from '../../../tool/tool-name.js';
import { isId } from '../../refusal.js';
import { acceptedBy, type Exchange } from '../exchange.js';
import type { Session } from '../legacy/session.js';

const MESSAGE_KEYS = ['jsonrpc', 'id', 'method', 'params'];
const CALL_KEYS = ['name', 'arguments', '_meta'];
const LIST_KEYS = ['_meta'];
const MAX_ENVELOPES = 64;
const MAX_ENVELOPE_LENGTH = 2048;

/** A well-formed `tools/call` or `tools/list` with only the usual members. A list has no `name`. */
interface RegularRequest {
  readonly era: Era;
  readonly id: RequestId;
  readonly name?: string;
  readonly args?: JsonObject;
  readonly meta?: JsonObject;
  readonly progressToken?: ProgressToken;
}

/** A regular request with its HTTP exchange, caller and session. */
export interface DirectRequest {
  readonly message: RegularRequest;
  readonly exchange: Exchange;
  readonly caller: Caller;
  readonly session: Session | undefined;
  readonly revision: Revision;
}

/** Recognizes regular requests. It refuses nothing: any request that it is unsure of is left to the SDK. */
export class RegularRequests {
  /** The envelopes that have been found valid, newest first. A client sends the same one with every request. */
  private readonly valid: unknown[][] = [];

  read(exchange: Exchange): RegularRequest | undefined {
    const { request, body } = exchange;
    if (
      request.method !== 'POST' ||
      !isObject(body) ||
      body.jsonrpc !== '2.0' ||
      !hasOnly(body, MESSAGE_KEYS)
    )
      return undefined;
    const { id, method, params = {} } = body;
    const calls = method === 'tools/call';
    if (!(calls || method === 'tools/list') || !isId(id) || !isObject(params)) return undefined;
    if (!hasOnly(params, calls ? CALL_KEYS : LIST_KEYS)) return undefined;

    const { name, arguments: args, _meta: meta = {} } = params;
    if (calls && !(typeof name === 'string' && TOOL_NAME.test(name))) return undefined;
    if ((args !== undefined && (!isObject(args) || Object.hasOwn(args, '__proto__'))) || !isObject(meta))
      return undefined;
    const { progressToken } = meta;
    if (progressToken !== undefined && !isId(progressToken)) return undefined;

    const era = this.eraOf(exchange, method, name, meta);
    const sentMeta = params._meta as JsonObject | undefined;
    return era && { era, id, name: name as string | undefined, args, meta: sentMeta, progressToken };
  }

  private eraOf(exchange: Exchange, method: string, name: unknown, meta: JsonObject): Era | undefined {
    const version = exchange.header('mcp-protocol-version');
    const modern = version === MODERN_VERSION;
    for (const key in meta) {
      if (key.startsWith('io.modelcontextprotocol/') && !(modern && ENVELOPE_KEYS.includes(key)))
        return undefined;
    }
    if (modern) {
      const headersAgree = exchange.header('mcp-method') === method && exchange.header('mcp-name') === name;
      return headersAgree && this.hasValidEnvelope(meta) ? 'modern' : undefined;
    }
    const known = version === undefined || SUPPORTED_PROTOCOL_VERSIONS.includes(version);
    return known && acceptedBy(exchange) !== 'neither' ? 'legacy' : undefined;
  }

  private hasValidEnvelope(meta: JsonObject): boolean {
    const envelope = ENVELOPE_KEYS.map((key) => meta[key]);
    if (this.valid.some((known) => isSameJson(known, envelope))) return true;
    if (!isValidEnvelope(meta)) return false;
    if (JSON.stringify(envelope).length <= MAX_ENVELOPE_LENGTH) this.valid.unshift(structuredClone(envelope));
    this.valid.splice(MAX_ENVELOPES);
    return true;
  }
}

/** It may be stricter than the SDK's own check, which would first build every schema of the era, in some 20 ms. */
export function isValidEnvelope(meta: JsonObject): boolean {
  const client = meta[CLIENT_INFO_META_KEY];
  return (
    meta[PROTOCOL_VERSION_META_KEY] === MODERN_VERSION &&
    isSpecType.ClientCapabilities(meta[CLIENT_CAPABILITIES_META_KEY]) &&
    (client === undefined || isSpecType.Implementation(client))
  );
}

function hasOnly(object: JsonObject, keys: readonly string[]): boolean {
  for (const key in object) if (!keys.includes(key)) return false;
  return true;
}
