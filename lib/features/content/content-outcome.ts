import {
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  ResourceNotFoundError,
} from '@modelcontextprotocol/server';
import type { Binding } from '../../call/call-chain.js';
import { clientErrorStatus } from '../../call/failure.js';
import type { ToolError } from '../../call/tool.error.js';
import type { DispatchedRequest } from '../../server/dispatched-request.js';

/** Only tools have error results. Here a failure is a protocol error, with the same message. */
export async function outcomeOf<Result>(
  request: DispatchedRequest,
  binding: Binding<Result>,
  args: unknown,
  uri?: string,
): Promise<Result | InputRequiredResult> {
  const { outcome } = await request.start(binding, args);
  return outcome.catch((error: ToolError | ProtocolError) => {
    if (error instanceof ProtocolError) throw error;
    const { code, message, cause } = error;
    if (uri && clientErrorStatus(cause) === 404) throw new ResourceNotFoundError(uri, message);
    if (code === 'FORBIDDEN') throw new ProtocolError(ProtocolErrorCode.InvalidRequest, message);
    const blamesCaller = code === 'INVALID_ARGUMENTS' || clientErrorStatus(cause) !== undefined;
    throw new ProtocolError(
      blamesCaller ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError,
      message,
    );
  });
}
