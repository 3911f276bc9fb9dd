import { SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/client';
import { MODERN_VERSION } from '../../protocol/era.js';
import { messageOf } from '../../support/errors.js';
import { isObject, type JsonObject, toJsonText } from '../../support/json.js';

/** Offered to a server that objects to the newest revision, and names no other that exists. */
const PREVIOUS_VERSION = '2025-06-18';

/**
 * Sends `initialize` so that servers built before 2025-11-25 take it. Some refuse a revision that they do not know,
 * where they should answer with their own, so those are asked once more.
 */
export async function initialize<Result>(
  given: JsonObject,
  send: (params: JsonObject) => Promise<Result>,
): Promise<Result> {
  // The strict parsers of older Java servers fail on `extensions`, and on `{ form: {} }`, which means the same as this.
  const { extensions: _ofLaterEra, ...capabilities } = given.capabilities as JsonObject;
  const params = { ...given, capabilities: { ...capabilities, elicitation: {} } };
  try {
    return await send(params);
  } catch (error) {
    const protocolVersion = versionWantedBy(error, given.protocolVersion);
    if (!protocolVersion) throw error;
    return send({ ...params, protocolVersion });
  }
}

function versionWantedBy(error: unknown, offered: unknown): string | undefined {
  const said = `${messageOf(error)} ${toJsonText(isObject(error) ? error.data : undefined)}`;
  // A server of the 2026 era needs another kind of connection, which the connector opens.
  if (said.includes(MODERN_VERSION)) return undefined;
  const named = SUPPORTED_PROTOCOL_VERSIONS.find((version) => version !== offered && said.includes(version));
  return named ?? (/protocol.?version/i.test(said) ? PREVIOUS_VERSION : undefined);
}
