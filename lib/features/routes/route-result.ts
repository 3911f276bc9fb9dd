import { credentialOf } from '../../call/app-credential.js';
import type { Call } from '../../call/call.js';
import { explainFailure, isMasked, maskFailure } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { noticeOfRedirect } from '../../rest/response-notices.js';
import { type HttpOutcome, readResponse, shownText } from '../../rest/response-reader.js';
import { describeIssues } from '../../schema/issues.js';
import type { Schema } from '../../schema/schema.types.js';
import type { RouteResponse } from './route-caller.js';

const NO_SECRETS: readonly string[] = [];

/** Reads a route's response, by what is known of its way through the app too. Rejects for a refusal or an error. */
export function outcomeOf(response: RouteResponse, call: Call): Promise<HttpOutcome> {
  const refusal = failureOf(response, call);
  return refusal
    ? Promise.reject(refusal)
    : readResponse(response, call, credentialOf(call.options)?.secrets ?? NO_SECRETS);
}

function failureOf({ status, headers, outcome, thrown }: RouteResponse, call: Call): ToolError | undefined {
  if (status >= 400) {
    // Nest answers a `ToolError` with a bare 500, since it is no `HttpException`.
    if (thrown instanceof ToolError) return thrown;
    return status >= 500 && thrown !== undefined ? maskFailure(thrown, call) : undefined;
  }
  if (outcome === 'admitted' || (!outcome && status < 300)) return undefined;
  const notice = shownText(noticeOfRedirect(status, headers), call);
  // The redirect came before the route, as from a middleware that sends strangers to a sign-in page.
  if (!outcome) return new ToolError(notice);
  // The guards did not pass, whatever the status says: a filter may turn a refusal into a sign-in page.
  return new ToolError(`The route's guards refused the call. ${notice}`, { code: 'FORBIDDEN' });
}

/** Adds to a 500 how the arguments differ from the listed, public schema: a lax route fails that way on bad input. */
export async function withSchemaIssues(
  error: unknown,
  listed: Schema,
  args: unknown,
  call: Call,
): Promise<unknown> {
  const { issues } = await listed.parse(args);
  if (!issues || (error instanceof ToolError && !isMasked(error))) return error;
  const { message, cause } = explainFailure(error, call);
  return new ToolError(
    `${message}. Its arguments do not fit its schema, which may be why: ${describeIssues(issues)}`,
    { cause },
  );
}
