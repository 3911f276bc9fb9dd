import { randomUUID } from 'node:crypto';
import type { ElicitResult } from '@modelcontextprotocol/server';
import { noteAnswerer } from '../../call/call-options.js';
import type { Caller } from '../../call/call.types.js';
import { isObject } from '../../support/json.js';

// An answer comes in a request of its own, which any replica may get. The guards of the calls that wait for it are to be
// asked about that request, so the answer carries its token's scopes, and a ticket by which this process finds the rest.

const KEY = 'nestjs-mcp-tools/sender';

const requests = new Map<unknown, object>();

/** Marks an answer with who has sent it. Call `forget` once it has been delivered. */
export function withSender(
  answer: ElicitResult,
  { request, auth }: Caller,
): { marked: ElicitResult; forget(): void } {
  const ticket = randomUUID();
  requests.set(ticket, request as object);
  return {
    marked: { ...answer, _meta: { ...answer._meta, [KEY]: { ticket, scopes: auth?.scopes } } },
    // The waiting call takes it up within this turn of the event loop.
    forget: () => void setImmediate(() => requests.delete(ticket)),
  };
}

/** Notes an answer's sender for the calls of a caller, and gives the answer as it was sent. */
export function takeSender(marked: ElicitResult, asked: Caller): ElicitResult {
  const { _meta: { [KEY]: sender, ...own } = {}, ...answer } = marked;
  if (!isObject(sender)) return marked;
  noteAnswerer(asked, {
    request: requests.get(sender.ticket),
    scopes: Array.isArray(sender.scopes) ? sender.scopes : undefined,
  });
  return Object.keys(own).length > 0 ? { ...answer, _meta: own } : answer;
}
