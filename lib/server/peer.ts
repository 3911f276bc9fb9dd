import type {
  ClientCapabilities,
  Notification,
  ProgressToken,
  ServerContext,
} from '@modelcontextprotocol/server';
import type { ToolProgress } from '../call/call.types.js';
import type { Arrival } from '../call/call-events.js';
import type { Era } from '../protocol/era.js';
import { lacks, type Revision } from '../protocol/revisions.js';
import { ignore } from '../support/waiting.js';

/** Ends the error for a request to the client that cannot be sent, because the response cannot be a stream. */
export const ONLY_JSON = 'the request accepts only JSON. Add text/event-stream to its Accept header.';

/** The client at the other end of one request. */
export interface Peer extends Arrival {
  readonly era: Era;
  readonly revision?: Revision;
  /** The response cannot be a stream, so nothing can be sent ahead of the result. */
  readonly takesOnlyJson?: boolean;
  readonly capabilities?: ClientCapabilities;

  readonly progressToken?: ProgressToken;
  readonly meta?: object;
  readonly mcp: ServerContext;
  /** Whether both sides support the protocol extension with this id. */
  supports(extension: string): boolean;
  sendProgress(notification: Notification): Promise<void>;
}

/** Why a client cannot be asked, if it cannot. The text ends the sentence "The tool has to ask the user, …". */
export function whyNoQuestions({ era, capabilities, takesOnlyJson }: Peer): string | undefined {
  const modes = capabilities?.elicitation;
  if (!modes || (modes.url && !modes.form))
    return 'and this client does not support elicitation. Use one that does.';
  return era === 'legacy' && takesOnlyJson ? `and ${ONLY_JSON}` : undefined;
}

/** The members of the SDK's request context that send the client a notification. */
export type NotifyMethod = 'notify' | 'log';

/** Where a call's output goes: the response to one request. A 2026 call gets a new one after each elicitation. */
export interface Reply {
  progress(progress: ToolProgress): void;
  notify(method: NotifyMethod, args: unknown[]): Promise<void>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** The reply to a request that this process has received. `answer-routing.ts` makes those that cross the bus. */
export class PeerReply implements Reply {
  constructor(
    private readonly peer: Peer,
    readonly resolve: Reply['resolve'],
    readonly reject: Reply['reject'],
  ) {}

  progress(progress: ToolProgress): void {
    const { progressToken, revision } = this.peer;
    if (progressToken === undefined) return;
    const params = { ...progress, progressToken };
    if (lacks(revision, 'progressMessage')) delete params.message;
    this.peer.sendProgress({ method: 'notifications/progress', params }).catch(ignore);
  }

  async notify(method: NotifyMethod, args: unknown[]): Promise<void> {
    const { mcpReq } = this.peer.mcp;
    await Reflect.apply(mcpReq[method], mcpReq, args);
  }
}
