import { jest } from '@jest/globals';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { McpToolAdapter, ToolRegistry } from 'nestjs-mcp-tools';
import { failureOf } from '../support/waiting.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const taking = (value, more?) => ({ type: 'object', properties: { value }, ...more });
const WORDS = taking({ type: 'string', pattern: '^(\\w+\\s?)+$' });
const ALMOST_WORDS = { value: `${'w'.repeat(60)}?` };

let warnings;
beforeEach(() => (warnings = jest.spyOn(console, 'error').mockImplementation(() => {}).mock.calls));
afterEach(() => jest.restoreAllMocks());

const adapterOf = (tools) =>
  new McpToolAdapter({
    listTools: async () => ({ tools }),
    callTool: async (params) => ({ content: [], structuredContent: params.arguments }),
  }).initialize();
const toolWith = async (inputSchema, outputSchema?) =>
  (await adapterOf([{ name: 't', inputSchema, outputSchema }])).get('t');

describe("a remote's schema", () => {
  it('is compiled once, on first use', async () => {
    const compile = jest.spyOn(Ajv2020.prototype, 'compile');
    const tool = await toolWith(WORDS);
    expect(compile).not.toHaveBeenCalled();
    await Promise.all(times(3, () => tool.execute({ value: 'word' })));
    expect(compile).toHaveBeenCalledTimes(1);
  });

  it('leaves a check that takes too long to the server, warns once, and checks the next call', async () => {
    const tool = await toolWith(WORDS);
    for (let call = 0; call < 2; call++)
      expect((await tool.execute(ALMOST_WORDS)).structuredContent).toEqual(ALMOST_WORDS);
    expect(warnings).toEqual([[expect.stringContaining('left to the server')]]);
    expect((await failureOf(tool.execute({ value: '?' }))).message).toContain('value: must match pattern');
  });

  it('passes a result that cannot be checked in time, and refuses one that is wrong', async () => {
    const tool = await toolWith({ type: 'object' }, WORDS);
    expect((await tool.execute(ALMOST_WORDS)).structuredContent).toEqual(ALMOST_WORDS);
    expect((await failureOf(tool.execute({ value: 1 }))).code).toBe('INVALID_OUTPUT');
  });

  it('leaves a huge pattern to the server, only for the calls that come to it', async () => {
    const tool = await toolWith(taking({ type: 'string', pattern: '\\p{L}'.repeat(100) }));
    expect((await tool.execute({ value: '1' })).structuredContent).toEqual({ value: '1' });
    expect((await failureOf(tool.execute({ value: 1 }))).code).toBe('INVALID_ARGUMENTS');
  });

  it.each([
    ['b+', 'abc', 'ac'],
    ['^a|c$', 'x\nc', 'xa'],
    ['(\\d)\\1', 'a11', 'a12'],
    ['(?<!a)b', 'abb', 'ab'],
    ['^\\d\\-\\d$', '1-2', '01-2'],
    ['\\p{L}'.repeat(8), '1 ÅÅÅÅÅÅÅÅ', '1 ÅÅÅÅÅÅÅ'],
  ])('reads the pattern %s as JavaScript does', async (pattern, good, bad) => {
    const tool = await toolWith(taking({ pattern }));
    await tool.execute({ value: good });
    expect((await failureOf(tool.execute({ value: bad }))).message).toContain(
      `must match pattern "${pattern}"`,
    );
    expect(warnings).toEqual([]);
  });

  it('keeps its time limit in a copy of the tool', async () => {
    const tool = await toolWith(WORDS);
    const registry = new ToolRegistry();
    registry.register({ ...tool, name: 'copy' });
    expect((await registry.call('copy', ALMOST_WORDS)).structuredContent).toEqual(ALMOST_WORDS);
  });

  it('is enforced with 200 definitions, which take many turns to compile', async () => {
    const definition = (index) => taking({ $ref: `#/$defs/d${(index + 1) % 200}` });
    const $defs = Object.fromEntries(times(200, (index) => [`d${index}`, definition(index)]));
    const tool = await toolWith(taking({ $ref: '#/$defs/d0' }, { $defs }));
    expect((await failureOf(tool.execute({ value: { value: 1 } }))).message).toContain(
      'value.value: must be',
    );
  });

  it('reads and checks a large value', async () => {
    const tool = await toolWith(taking({ type: 'array', items: { type: 'number' } }));
    const { structuredContent } = await tool.execute({ value: times(20_000, String) });
    expect(structuredContent.value.at(-1)).toBe(19_999);
    expect((await failureOf(tool.execute({ value: times(20_000, () => 'x') }))).message).toContain(
      'value.0:',
    );
  });

  it('costs its tool when it is plainly broken, but not for a fault in a part that is never used', async () => {
    const faults = [{ pattern: '(' }, { $ref: '#/gone' }, { enum: [] }, { minimum: '1' }, { required: 'a' }];
    const adapter = await adapterOf([
      ...faults.map((fault, index) => ({ name: `broken${index}`, inputSchema: taking(fault) })),
      { name: 'kept', inputSchema: taking({}, { 'x-ui': { type: 'slider' } }) },
    ]);
    expect(adapter.list().map(({ name }) => name)).toEqual(['kept']);
  });

  it('leaves the check to the server when only the compiler finds it broken', async () => {
    const tool = await toolWith(taking({ type: 'string', dependencies: 1 }));
    expect((await tool.execute({ value: 1 })).structuredContent).toEqual({ value: 1 });
    expect(warnings).toEqual([[expect.stringContaining('not a usable JSON Schema')]]);
  });
});

it('other work goes on while a long list of tools is read', async () => {
  let hasRun = false;
  setImmediate(() => (hasRun = true));
  await adapterOf(times(5000, (index) => ({ name: `t${index}`, inputSchema: WORDS })));
  expect(hasRun).toBe(true);
});
