import { ProtocolError } from '@modelcontextprotocol/client';
import { isObject, type JsonObject } from '../tool/json.js';

/**
 * How far a request got.
 * - `unsent`: it never reached a live server or session, so it may be sent again.
 * - `refused`, `forbidden`: the server turned it away unread.
 * - `unauthorized`: a person has to sign in first.
 * - `lost`: it may have run.
 * - `answered`: the server is alive, and gave an error or nonsense.
 */
export type FaultKind = 'unsent' | 'refused' | 'forbidden' | 'unauthorized' | 'lost' | 'answered';

/** What went wrong with a remote server. Its message is safe to show: no URL, header, body or stderr. */
export class Fault extends Error {
  override readonly name = 'Fault';
  /** The HTTP status. */
  readonly status?: number;

  constructor(
    readonly kind: FaultKind,
    message: string,
    { cause, status }: { cause?: unknown; status?: number } = {},
  ) {
    super(message, cause === undefined ? undefined : { cause });
    this.status = status;
  }
}

/** What only the app's log may say about a fault, such as a child's last words. */
export class FaultDetails extends Error {}

export function explainToDeveloper({ message, cause }: Fault): string {
  return cause instanceof FaultDetails ? `${message}. ${cause.message}` : message;
}

/** Whether the URL may have a server of another era or transport than we took it for. */
export function suggestsOtherServer({ status }: Fault): boolean {
  return status === 400 || status === 404 || status === 405;
}

const NEVER_CONNECTED =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_TLS_CERT_ALTNAME_INVALID)$|CERT_|_CERT|UNABLE_TO_VERIFY/;
const V1_CONNECTION_CLOSED = 'MCP error -32000: Connection closed';

/** Reads an error of either SDK by its shape. `undefined` when it says nothing about the connection. */
export function faultOf(error: unknown): Fault | undefined {
  const chain = causesOf(error);
  for (const read of [ownFault, authFault, statusFault, networkFault, closedFault]) {
    for (const link of chain) {
      const fault = read(link);
      if (fault) return fault;
    }
  }
  return undefined;
}

/** As `faultOf`, for where there has to be one. */
export function asFault(error: unknown): Fault {
  const fault = faultOf(error);
  if (fault) return fault;
  const { code, name } = (isObject(error) ? error : {}) as JsonObject;
  if (code === 'REQUEST_TIMEOUT') return new Fault('lost', 'it did not answer in time');
  if (name === 'OAuthError') return new Fault('forbidden', 'it gave no access token', { cause: error });
  const what = typeof code === 'number' ? `it answered with error ${code}` : 'its answer made no sense';
  const said = String(isObject(error) ? error.message : error);
  return new Fault('answered', what, { cause: new FaultDetails(JSON.stringify(said.slice(0, 500))) });
}

function causesOf(error: unknown): JsonObject[] {
  const chain: JsonObject[] = [];
  for (let link = error; isObject(link) && chain.length < 6; link = link.cause) chain.push(link);
  // What a server has answered is the server's text, and says nothing about the connection.
  return chain.filter((link) => !(link instanceof ProtocolError));
}

function ownFault(error: JsonObject): Fault | undefined {
  return error instanceof Fault ? error : undefined;
}

function authFault(error: JsonObject): Fault | undefined {
  const name = error.name === 'Error' ? error.constructor.name : error.name;
  const status = error.status as number | undefined;
  if (name === 'UnauthorizedError')
    return new Fault('unauthorized', 'it needs authorization, HTTP 401', { status });
  if (name !== 'InsufficientScopeError') return undefined;
  return new Fault('forbidden', 'it wants another scope, HTTP 403', { status: 403 });
}

/** The error is no cause of the fault, since it holds the response's body, which may repeat a token. */
function statusFault({ status: given, code, message }: JsonObject): Fault | undefined {
  const text = String(message);
  const inCode = /^(SSE|Streamable HTTP) error/.test(text) ? code : undefined;
  const status = Number(given ?? inCode ?? /^Error POSTing to endpoint \(HTTP (\d+)/.exec(text)?.[1]);
  if (!(status >= 300 && status < 600)) return undefined;

  const refusal = status === 401 || status === 403 ? 'forbidden' : 'refused';
  // 303 points to the outcome of a request that was handled.
  return new Fault(status >= 500 || status === 303 ? 'lost' : refusal, `HTTP ${status}`, { status });
}

function networkFault(error: JsonObject): Fault | undefined {
  const { code, syscall, message } = error;
  if (message === 'bad port') return new Fault('unsent', 'fetch refuses its port');
  if (typeof code !== 'string') return undefined;
  if (syscall === 'connect' || NEVER_CONNECTED.test(code)) return new Fault('unsent', code, { cause: error });
  return /^(E[A-Z]+|UND_ERR_\w+)$/.test(code) ? new Fault('lost', code, { cause: error }) : undefined;
}

function closedFault({ code, message }: JsonObject): Fault | undefined {
  if (message === 'Not connected') return new Fault('unsent', 'it is not connected');
  const text = String(message);
  if (text.startsWith('SSE error'))
    return new Fault('lost', /\bE[A-Z]{4,}\b/.exec(text)?.[0] ?? 'its stream ended');
  const closed = code === 'CONNECTION_CLOSED' || message === V1_CONNECTION_CLOSED;
  return closed ? new Fault('lost', 'the connection closed') : undefined;
}
