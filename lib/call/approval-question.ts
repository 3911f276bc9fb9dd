import { toJsonText } from '../support/json.js';

const MAX_SHOWN = 1000;

/** The question for a tool that has no words of its own. */
export function approvalQuestion(name: string, input: unknown): string {
  const text = toJsonText(input);
  const cut = text.length > MAX_SHOWN ? `… and ${text.length - MAX_SHOWN} more characters` : '';
  return `Allow the tool "${name}" to run with ${text.slice(0, MAX_SHOWN)}${cut}?`;
}
