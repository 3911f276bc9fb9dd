import { STATUS_CODES } from 'node:http';
import { promisify, TextDecoder } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import { HttpException } from '@nestjs/common';
import { hiddenInBytes } from '../../call/app-credential.js';
import type { Call } from '../../call/call.js';
import type { ToolResult } from '../../call/call.types.js';
import {
  codeForStatus,
  explainFailure,
  maxResultBytes,
  responseText,
  resultTooLarge,
} from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import { describeIssues } from '../../schema/issues.js';
import type { Schema } from '../../schema/schema.types.js';
import { attempt } from '../../support/errors.js';
import { fileLabelOf } from '../../support/file-label.js';
import { parseJson } from '../../support/json.js';
import { LONG_TEXT, memoryOf, mostMemoryOf } from '../../support/size.js';
import { cut, quote } from '../../support/text.js';
import { fileBlock, textBlock } from '../../tool/content-blocks.js';
import type { RouteResponse } from './route-caller.js';

const UTF_8 = new TextDecoder();
const JSON_TYPE = /[/+]json$/;
const TEXT_TYPE = /^text\/|[/+](xml|yaml|javascript|x-ndjson|x-www-form-urlencoded)$/;
/** An error page of a proxy or a framework can be long, and has its point at the start. */
const MAX_PAGE_LENGTH = 4000;

/** What a route answered: data for the `outputSchema` if there is one, and otherwise a finished result. */
export interface RouteOutcome {
  readonly data: unknown;
  readonly result: ToolResult;
  readonly notice?: string;
}

/** Reads a response by its status and its content type. Throws for a refusal or an error. */
export async function outcomeOf(response: RouteResponse, call: Call): Promise<RouteOutcome> {
  const { status, headers, outcome } = response;
  // The guards did not pass, whatever the status says: a filter may turn a refusal into a sign-in page.
  if (outcome === 'arrived' && status < 400)
    throw new ToolError(`The route's guards refused the call. ${noticeOf(response)}`, { code: 'FORBIDDEN' });
  const label = fileLabelOf(headers['content-type'], headers['content-disposition']);
  const isEmpty = status === 204 || response.body.length === 0;
  const body = isEmpty || !headers['content-encoding'] ? response.body : await decompress(response, call);
  // Once the body has been cut short, or turned into base64, a credential in it could no longer be found.
  const bytes = hiddenInBytes(body, call.options);
  const isJson = JSON_TYPE.test(label.type ?? '');
  const decoder = decoderFor(label.charset);
  const isText = decoder && label.type !== 'image/svg+xml' && (isJson || TEXT_TYPE.test(label.type ?? ''));
  const isFile = label.isDownload || !isText;
  if (status < 300 && !isEmpty && isFile) {
    const block = await unpack(bytes, () => fileBlock(bytes, call.operation.definition.name, label), call);
    return { data: undefined, result: { content: [block] } };
  }

  const read = (): [text: string, parsed: unknown] => {
    const decoded = isEmpty ? '' : (decoder ?? UTF_8).decode(bytes);
    return [decoded, isJson ? parseJson(decoded) : undefined];
  };
  const [text, parsed] = await unpack(bytes, read, call);
  const data = parsed === undefined ? text : parsed;
  if (status < 300)
    return isEmpty ? { data: undefined, result: { content: [] } } : { data, result: resultOf(data, text) };

  const statusLine = statusLineOf(status);
  // A plain `Error` is masked: the log gets its text, and the caller only a reference.
  if (status >= 500) throw new Error(`The route answered ${statusLine}: ${quote(text)}`);
  if (status >= 400) {
    const detail = parsed === undefined ? cut(text, MAX_PAGE_LENGTH) : responseText(parsed);
    throw new ToolError(detail ? `${statusLine}: ${detail}` : statusLine, {
      code: status === 400 || status === 422 ? 'INVALID_ARGUMENTS' : codeForStatus(status),
      cause: new HttpException(data as string, status),
    });
  }
  const notice = noticeOf(response);
  // The redirect came before the route, as from a middleware that sends strangers to a sign-in page.
  if (!outcome) throw new ToolError(notice);
  return { data: notice, result: { content: [textBlock(notice)] } };
}

/** Runs work that brings a body onto the heap. Many large ones that end together would otherwise fill it. */
function unpack<Value>({ length }: Buffer, work: () => Value, call: Call): Value | Promise<Value> {
  return length > LONG_TEXT ? call.inResultMemory(mostMemoryOf(length), work, memoryOf) : work();
}

function statusLineOf(status: number): string {
  return `${status} ${STATUS_CODES[status] ?? ''}`.trim();
}

function noticeOf({ status, headers: { location } }: RouteResponse): string {
  const redirect = location
    ? `: the route redirects to ${String(location)}. The redirect was not followed.`
    : '';
  return statusLineOf(status) + redirect;
}

/** Adds to a 500 how the arguments differ from the listed, public schema: a lax route fails that way on bad input. */
export async function withSchemaIssues(
  error: unknown,
  listed: Schema,
  args: unknown,
  call: Call,
): Promise<unknown> {
  const { issues } = await listed.parse(args);
  if (!issues) return error;
  const { message } = explainFailure(error, call);
  return new ToolError(
    `${message}. Its arguments do not fit its schema, which may be why: ${describeIssues(issues)}`,
    { cause: error },
  );
}

/** `undefined` for a charset that Node does not know. */
function decoderFor(charset = 'utf-8'): TextDecoder | undefined {
  return charset === 'utf-8' ? UTF_8 : attempt(() => new TextDecoder(charset));
}

/** The text is the route's own, so a long integer is still a number there. */
function resultOf(data: unknown, text: string): ToolResult {
  if (typeof data === 'string') return { content: [textBlock(data)] };
  return { content: [textBlock(text)], structuredContent: data };
}

/** The request asks for no compression, but a route may send what it has stored compressed. */
async function decompress({ headers, body }: RouteResponse, call: Call): Promise<Buffer> {
  const encoding = headers['content-encoding'];
  if (encoding === 'identity') return body;
  const options = { maxOutputLength: maxResultBytes(call) };
  const expand = encoding === 'br' ? promisify(brotliDecompress) : promisify(unzip);
  return expand(body, options).catch((error: unknown) => {
    throw (error as { code?: string }).code === 'ERR_BUFFER_TOO_LARGE' ? resultTooLarge(call) : error;
  });
}
