import type { ElicitResult, JSONRPCMessage } from '@modelcontextprotocol/server';
import type { Caller } from '../../call/call.types.js';
import { isObject } from '../../support/json.js';

// A 2025 client posts its answer in a request of its own, which any replica may get, and which names no tool. So the
// scopes of that request's token travel with the answer to the call that waits for it.

const KEY = 'nestjs-mcp-tools/scopes';

export function withScopes(message: JSONRPCMessage, { auth }: Caller): JSONRPCMessage {
  if (!auth || !('result' in message) || !isObject(message.result) || !('action' in message.result))
    return message;
  return {
    ...message,
    result: { ...message.result, _meta: { ...message.result._meta, [KEY]: auth.scopes } },
  };
}

/** The answer as the client gave it, and the scopes that came with it. */
export function takeScopes(given: ElicitResult): { answer: ElicitResult; scopes?: string[] } {
  const { _meta: { [KEY]: scopes, ...own } = {}, ...rest } = given;
  if (!Array.isArray(scopes)) return { answer: given };
  return { answer: Object.keys(own).length > 0 ? { ...rest, _meta: own } : rest, scopes };
}
