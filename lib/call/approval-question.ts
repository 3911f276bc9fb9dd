import { toJsonText } from '../support/json.js';

const MAX_SHOWN = 1000;

/**
 * What the user is asked before a tool runs, unless the tool supplies a question. It has a file of its own because the
 * FastMCP bridge uses it, and must not load the MCP SDK.
 */
export function approvalQuestion(name: string, input: unknown): string {
  const text = toJsonText(input);
  const cut = text.length > MAX_SHOWN ? `… and ${text.length - MAX_SHOWN} more characters` : '';
  return `Allow the tool "${name}" to run with ${text.slice(0, MAX_SHOWN)}${cut}?`;
}
