import { isSpecType, SERVER_INFO_META_KEY } from '@modelcontextprotocol/client';
import { isObject, type JsonObject, withoutNulls } from '../../support/json.js';

/**
 * Repairs what a server says about itself in a result, above all in that of `initialize` or `server/discover`. The
 * SDK would refuse the connection for one odd member, even of a feature that is never used.
 */
export function tidyHandshake(result: JsonObject): JsonObject {
  const { _meta: meta, protocolVersion, supportedVersions } = result;
  if (isObject(meta) && SERVER_INFO_META_KEY in meta)
    meta[SERVER_INFO_META_KEY] = readServerInfo(meta[SERVER_INFO_META_KEY]);
  const isLegacy = typeof protocolVersion === 'string';
  if (isLegacy) result.serverInfo = readServerInfo(result.serverInfo);
  if (isLegacy || Array.isArray(supportedVersions))
    result.capabilities = readCapabilities(result.capabilities);
  return result;
}

function readServerInfo(given: unknown): JsonObject {
  if (isPlainInfo(given)) return given;
  const info = { name: '', version: '', ...(isObject(given) && withoutNulls(given)) };
  return isPlainInfo(info) || isSpecType.Implementation(info) ? info : { name: '', version: '' };
}

/** Every result of the 2026 era has the server's info, so the usual kind is spared the SDK's check. */
function isPlainInfo(info: unknown): info is JsonObject {
  return (
    isObject(info) &&
    'name' in info &&
    'version' in info &&
    !('icons' in info) &&
    Object.values(info).every((value) => typeof value === 'string')
  );
}

/** A capability in another shape, such as `true` or a list, counts as declared with no details. */
function readCapabilities(given: unknown): JsonObject {
  const declared = Object.entries(isObject(given) ? given : {}).filter(([, value]) => value);
  return Object.fromEntries(
    declared.map(([name, value]) => [name, isSpecType.ServerCapabilities({ [name]: value }) ? value : {}]),
  );
}
