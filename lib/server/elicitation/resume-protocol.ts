import type { ElicitResult } from '@modelcontextprotocol/server';
import type { ToolProgress } from '../../call/call.types.js';
import type { ToolError } from '../../call/tool.error.js';
import type { Telling } from '../peer.js';

/*
 * How an answer gets from the replica that receives it to the owner of the suspended call. The two may be one.
 *
 *   receiver                          owner
 *   Claim (to all)  ───────────────►
 *                   ◄───────────────  'found'
 *   'resume'        ───────────────►  the call goes on
 *                   ◄───────────────  progress, heartbeats, and then a result, an error or the next question
 *
 * A receiver that hears nothing sends 'unwind' instead, and starts the call again itself. It sends only one of
 * the two, so an owner that was merely slow cannot run the action as well.
 */

/** Replicas of several versions share the bus. A change to these messages needs new topics. */
const VERSION = 'q1';

export const CLAIMS_TOPIC = `${VERSION} claims`;

export function ownerTopic(owner: string): string {
  return `${VERSION} owner ${owner}`;
}

export function replyTopic(ticket: string): string {
  return `${VERSION} reply ${ticket}`;
}

/** How often an owner shows that it is still at work on a resumed call. */
export const HEARTBEAT_MS = 2000;

/** One request's bid to answer a question. */
export interface Claim {
  readonly id: string;
  readonly owner: string;
  readonly receiver: string;
  /** Names the request. */
  readonly ticket: string;
}

export type ToOwner = Claim & ({ do: 'resume'; answer?: ElicitResult } | { do: 'cancel' | 'unwind' });

export type ToReceiver =
  | { is: 'found'; waiting: boolean }
  | { is: 'heartbeat' }
  | { is: 'progress'; progress: ToolProgress }
  | { is: 'tell'; method: Telling; args: unknown[] }
  | { is: 'result'; result: unknown }
  | { is: 'error'; error: Pick<ToolError, 'message' | 'code' | 'content'>; status?: number };
