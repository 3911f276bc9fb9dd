import { ToolError } from './tool.error.js';

/** Ends a call whose tool has asked in the SDK's own way. The client starts it again with the answer. */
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
