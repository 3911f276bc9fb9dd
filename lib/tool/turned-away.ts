// What a replica of this package says with a 503, before it has dispatched the request. A gateway knows by these
// words that the call did not run, whatever version either has, so they must not change.

export const SHUTTING_DOWN = 'The server is shutting down. Send the request again.';
export const TOO_BUSY =
  'The server is busy with other large requests, and has not run this one. It is safe to send it again shortly.';
