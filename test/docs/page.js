// Reads a page of the docs as a Markdown renderer does, and finds what would not render as its author meant.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { marked } from 'marked';

const anchorOf = (title) =>
  title
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

export function readPage(path) {
  const tokens = [];
  marked.walkTokens(marked.lexer(readFileSync(path, 'utf8')), (token) => void tokens.push(token));
  const all = (...types) => tokens.filter(({ type }) => types.includes(type));
  return {
    path,
    blocks: all('code'),
    links: all('link', 'image').map(({ href }) => href),
    anchors: all('heading').map(({ text }) => anchorOf(text)),
  };
}

/** A block whose closing fence is missing or damaged runs on, to a later block's fence or to the end of the page. */
export function brokenFences({ path, blocks }) {
  return blocks.flatMap(({ raw, text, lang }) => {
    const place = `${path}: the code block that starts with "${text.split('\n')[0]}"`;
    if (text.includes('```') || !raw.trimEnd().endsWith('\n```'))
      return `${place} is not closed where it ends`;
    return lang ? [] : `${place} names no language`;
  });
}

export function brokenLinks({ path, links }) {
  return links.flatMap((link) => {
    if (/^https?:/.test(link)) return [];
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(path), file) : path;
    const holds = existsSync(target) && (!anchor || readPage(target).anchors.includes(anchor));
    return holds ? [] : `${path}: broken link ${link}`;
  });
}
