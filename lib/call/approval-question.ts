import { toJsonText } from '../support/json.js';

const MAX_SHOWN = 1000;

/** The default question before a tool runs. It is apart from the steps, as the FastMCP bridge must not load the SDK. */
export function approvalQuestion(name: string, input: unknown): string {
  const text = toJsonText(input);
  const cut = text.length > MAX_SHOWN ? `… and ${text.length - MAX_SHOWN} more characters` : '';
  return `Allow the tool "${name}" to run with ${text.slice(0, MAX_SHOWN)}${cut}?`;
}
