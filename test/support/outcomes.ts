import fc from 'fast-check';
import { defineTool, ToolError } from 'nestjs-mcp-tools';

/** What a tool may come to: any JSON value, or an error that is meant for the caller. */
export const outcomes = fc.oneof(
  fc
    .jsonValue({ maxDepth: 2, stringUnit: 'grapheme' })
    .map((value) => ({ value: JSON.parse(JSON.stringify(value)) }))
    // As arguments, a bridge refuses the numbers that may be rounded long integers.
    .filter((outcome) => !/[:,[]-?\d{16}/.test(JSON.stringify(outcome))),
  fc.string({ minLength: 1, unit: 'grapheme' }).map((error) => ({ error })),
);

export function settle(outcome) {
  if ('error' in outcome) throw new ToolError(outcome.error);
  return outcome.value;
}

export const toolThatGives = (outcome) => defineTool({ name: 't', execute: () => settle(outcome) });

/** Checks an MCP result against the outcome that it stands for. */
export function expectMeaning({ isError, content: [{ text }] }, outcome) {
  expect(Boolean(isError)).toBe('error' in outcome);
  if (isError) expect(text).toContain(outcome.error);
  else expect(typeof outcome.value === 'string' ? text : JSON.parse(text)).toEqual(outcome.value);
}
