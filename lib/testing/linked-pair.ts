import { InMemoryTransport, type JSONRPCMessage } from '@modelcontextprotocol/client';
import { toJsonText } from '../support/json.js';
import { unmarkIntegers } from '../support/long-integers.js';

/** Two ends of a connection in memory. Messages pass through JSON, so a test sees what a real peer would. */
export function linkedPair(): [InMemoryTransport, InMemoryTransport] {
  const pair = InMemoryTransport.createLinkedPair();
  for (const end of pair) {
    const send = end.send.bind(end);
    end.send = (message) => send(JSON.parse(unmarkIntegers(toJsonText(message))) as JSONRPCMessage);
  }
  return pair;
}
