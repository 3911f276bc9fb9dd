import { hash } from 'node:crypto';

/** Quotes text from outside for a message or a log line: on one line, and not too long. */
export function quote(text: string): string {
  return JSON.stringify(cut(text, 200));
}

/** Shortens a text that is too long, and adds `…`. It never splits a surrogate pair. */
export function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, '')}…` : text;
}

/** A short hash, to compare or store in place of text that is long or secret. */
export function digest(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 27);
}
