import type { IncomingHttpHeaders } from 'node:http';

export const HTML_TYPE = { 'content-type': 'text/html; charset=utf-8' };

/** A complete HTML document. Nothing is escaped, so neither argument may hold untrusted text. */
export function htmlPage(title: string, markup: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${title}</title>
<link rel="icon" href="data:,">
${markup}
</html>`;
}

const page = (more: string): string =>
  htmlPage(
    'MCP endpoint',
    `<main style="font: 1rem/1.6 system-ui, sans-serif; max-width: 34rem; margin: 15vh auto; padding: 0 1.5rem">
<h1>This is an MCP endpoint</h1>
<p>It offers tools to AI assistants through the Model Context Protocol, and has nothing to show in a browser.</p>
<p>To use it, add this page's address to your assistant or editor as an MCP server over HTTP.${more}</p>
</main>`,
  );

const PAGES: Record<number, string | undefined> = {
  401: page(' It will ask you to sign in.'),
  405: page(''),
  406: page(''),
};

/** The body of a refusal for a person who has opened the endpoint in a browser. `undefined` for any other request. */
export function pageForBrowser(
  status: number,
  request: { method: string; headers: IncomingHttpHeaders },
): string | undefined {
  const { accept = '' } = request.headers;
  const isVisit =
    request.method === 'GET' && accept.startsWith('text/html') && !accept.includes('event-stream');
  return isVisit ? PAGES[status] : undefined;
}
