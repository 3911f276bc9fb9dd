import { ToolError } from './tool.error.js';

/**
 * Drops a call that cannot be suspended for its question, and that the client will start again with the answer.
 * Such a call, and any that it started, never settles, so no `catch` in a tool runs ahead of the answer.
 */
export class RoundEnded extends ToolError {
  constructor() {
    super('The call waits for an answer from the user, and will start again with it.', { code: 'ABORTED' });
  }
}

/** Ends a suspended call whose answer has gone to a replica that could not reach it. */
export class StartsAgain extends ToolError {
  constructor() {
    super('The call starts again on another replica.', { code: 'ABORTED' });
  }
}
