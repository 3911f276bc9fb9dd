import type { Call } from '../call/call.js';
import { ToolError, toolNotFound } from '../call/tool.error.js';
import {
  asConnectionError,
  type ConnectionError,
  connectionErrorOf,
  HEADER_MISMATCH,
  remoteErrorOf,
} from './connection.error.js';
import type { RemoteConnection, Sending } from './connection/remote-connection.js';
import type { RemoteRequest } from './remote-request.js';
import type { RemoteCatalog } from './supervisor/remote-catalog.js';
import type { Supervisor } from './supervisor/supervisor.js';
import { remoteFailure, unavailable } from './tools/remote-failure.js';
import { saysUnknownSession } from './unknown-session.js';

const MAX_SENDS = 3;

/** Where a call is delivered. */
export interface Destination {
  readonly supervisor: Supervisor;
  readonly catalog: RemoteCatalog;
  /** Set if the connection is one user's. */
  readonly user?: object;
  awaitConnection(timeoutMs: number): Promise<RemoteConnection | undefined>;
}

/** Sends a call. It is sent again only if it provably never ran, since a tool may have side effects. */
export async function deliver(
  to: Destination,
  asked: RemoteRequest,
  call: Call,
  sending: Sending,
): Promise<unknown> {
  const { supervisor, catalog } = to;
  let request = asked;
  for (let sends = 1; ; sends++) {
    const connection = supervisor.connection ?? (await to.awaitConnection(call.timeLeftMs));
    call.throwIfAborted();
    if (!connection) throw unavailable(call.operation.displayName, supervisor.fault);
    if (asked.tool) checkOffered(to, asked.tool.name, call);
    try {
      const answer = await connection.call(request, call, sending);
      supervisor.resetBackoff();
      return answer;
    } catch (error) {
      const mayResend = sends < MAX_SENDS && !call.failure;
      // The headers are made from the tool's schema, so the server has another one by now.
      if (mayResend && asked.tool && request === asked && remoteErrorOf(error)?.code === HEADER_MISMATCH) {
        await supervisor.refresh(connection);
        request = { ...asked, tool: catalog.list.listed.get(asked.tool.name)?.listed ?? asked.tool };
        if (request.tool !== asked.tool) continue;
      } else if (!call.failure && (await endsConnection(error, connection, supervisor)) && mayResend)
        continue;
      throw afterFailure(remoteFailure(error, call), asked, connection, supervisor);
    }
  }
}

/** A callback outlives the list that it came from, and users with equal tools share one. */
function checkOffered({ catalog, user }: Destination, name: string, { operation }: Call): void {
  const current = catalog.list.listed.get(name);
  if (user && !current) throw toolNotFound(operation.definition.name);
  if (current?.withheld)
    throw new ToolError(`${operation.displayName} is withheld, since the server has changed it.`, {
      code: 'TOOL_NOT_FOUND',
    });
}

/** Has the connection replaced if the error shows that it is broken. Resolves to whether the call surely did not run. */
async function endsConnection(
  error: unknown,
  connection: RemoteConnection,
  supervisor: Supervisor,
): Promise<boolean> {
  const fault = connectionErrorOf(error);
  if (fault && (fault.kind === 'unsent' || supervisor.isSignedOutBy(fault))) {
    supervisor.drop(connection, fault);
    return fault.kind === 'unsent';
  }
  const refusal = fault ?? (remoteErrorOf(error) && asConnectionError(error));
  if (!refusal || refusal.kind === 'unauthorized' || refusal.status === 429) return false;
  // Without a status, the server has turned nothing down, and a ping shows whether it is still there.
  if (refusal.kind === 'lost' && !refusal.status) return false;
  const check = supervisor.checkAfterRefusal(connection);
  if (!mayBeUnread(refusal)) return false;
  // If a list is turned down in the same way, the refusal was not the tool's.
  const other = await check;
  return refusal.status
    ? other?.status === refusal.status
    : other?.answer?.message === refusal.answer?.message;
}

/** An internal error may come from a tool that has run, though the list fails alike, as when a database has gone. */
function mayBeUnread({ kind, status, answer }: ConnectionError): boolean {
  return status ? kind === 'refused' : answer !== undefined && saysUnknownSession(answer.message);
}

function afterFailure(
  failure: ToolError,
  { tool }: RemoteRequest,
  connection: RemoteConnection,
  supervisor: Supervisor,
): ToolError {
  if (['CONNECTION_LOST', 'TIMEOUT', 'UNAVAILABLE', 'TOOL_FAILED'].includes(failure.code))
    supervisor.scheduleHealthCheck();
  // The server refused what the last tool list allowed, so that list may be stale.
  if (tool && (failure.code === 'TOOL_NOT_FOUND' || failure.code === 'INVALID_ARGUMENTS'))
    connection.listener?.toolsChanged();
  return failure;
}
