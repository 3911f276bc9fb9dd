import { type OutgoingHttpHeaders, STATUS_CODES } from 'node:http';
import { cut } from '../support/text.js';

/** The headers in which APIs count their items and pages, or name the next page. */
const PAGING =
  /^(link|content-range|(x-)?(total(-count|-pages|-items|-results)?|next(-page|-cursor)?|has-more)|x-(page|per-page|pagination(-.*)?))$/;
const HAS_NEXT = /rel="?[^";,]*\bnext\b/i;
const MAX_VALUE_LENGTH = 2000;

export function statusLineOf(status: number): string {
  return `${status} ${STATUS_CODES[status] ?? ''}`.trim();
}

/** What a success says in its status and its headers alone. No other header is passed on, since one may be a cookie. */
export function noticeOfSuccess(status: number, headers: OutgoingHttpHeaders, isEmpty: boolean): string {
  const { location, etag, link } = headers;
  const lines: string[] = [];
  if (status === 202)
    lines.push(`${statusLineOf(status)}: the work has been taken on, and may not be done yet.`);
  else if (isEmpty || location) lines.push(`${statusLineOf(status)}: it succeeded.`);
  if (location) lines.push(lineOf('Location', location));
  if (link && HAS_NEXT.test(String(link))) lines.push('There are more pages.');
  for (const name in headers) {
    // A `Link` may also name a style sheet or the API's documentation.
    const isPaging = PAGING.test(name) && (name !== 'link' || /rel="?(next|prev|last)/i.test(String(link)));
    if (isPaging)
      lines.push(
        lineOf(
          name.replace(/\b[a-z]/g, (first) => first.toUpperCase()),
          headers[name],
        ),
      );
  }
  // `If-Match` takes no weak tag, which is the kind that Express adds to every response.
  if (etag && !String(etag).startsWith('W/')) lines.push(lineOf('ETag', etag));
  return lines.join('\n');
}

/** For a status from 300 to 399. */
export function noticeOfRedirect(status: number, { location }: OutgoingHttpHeaders): string {
  const redirect = location
    ? `: the route redirects to ${String(location)}. The redirect was not followed.`
    : '';
  return statusLineOf(status) + redirect;
}

export function lineOf(name: string, value: unknown): string {
  return `${name}: ${cut([value].flat().join(', '), MAX_VALUE_LENGTH)}`;
}
