export const HTML_TYPE = { 'content-type': 'text/html; charset=utf-8' };

/** A page of ours. Nothing is escaped, so neither argument may hold text from outside. */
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
