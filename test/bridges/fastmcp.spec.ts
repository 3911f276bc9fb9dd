import { join } from 'node:path';
import { tool } from 'ai';
import fc from 'fast-check';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { z } from 'zod';
import { folderWith } from '../support/cleanup.js';
import { connect, textOf } from '../support/clients.js';
import { expectMeaning, outcomes } from '../support/outcomes.js';
import { fixture, startNode } from '../support/processes.js';

const SERVER = [fixture('fastmcp-server.js')];

describe('toFastMCPTool', () => {
  it('keeps the meaning of any result or error, on a real FastMCP server', async () => {
    const client = await connect('v1', SERVER);
    await fc.assert(
      fc.asyncProperty(fc.constantFrom('ai5', 'ai6', 'ai', 'ours'), outcomes, async (name, outcome) => {
        const result = await client.call(name, outcome);
        expectMeaning(result, outcome);
        if (result.isError) expect(textOf(result)).toContain(`Tool "${name}"`);
      }),
      { numRuns: 200 },
    );
  });

  it('enforces jsonSchema(), follows a stream, asks for approval, and fits our results to FastMCP', async () => {
    let action = 'decline';
    const client = await connect('v1', SERVER, { onElicit: () => ({ action }) });
    expect(
      (await client.listTools()).tools.find(({ name }) => name === 'count').inputSchema.required,
    ).toEqual(['to']);
    expect(textOf(await client.call('count', { to: 3 }))).toBe('3');
    await expect(client.call('count', {})).rejects.toThrow(/to/);
    expect(textOf(await client.call('risky'))).toContain('needs approval');
    action = 'accept';
    expect(textOf(await client.call('risky'))).toBe('ran');
    expect(
      textOf(
        await client.call('ours', {
          value: { content: [{ type: 'text', text: 'hi', annotations: { priority: 1 } }] },
        }),
      ),
    ).toBe('hi');
    expect(textOf(await client.call('leaky', { error: 'hunter2' }))).toMatch(
      /^Tool "leaky" failed. Reference/,
    );
  });

  it('passes a Zod schema through, and refuses a tool with no execute', () => {
    const inputSchema = z.object({});
    expect(toFastMCPTool('t', tool({ inputSchema, execute: () => 1 })).parameters).toBe(inputSchema);
    expect(() => toFastMCPTool('t', tool({ inputSchema }))).toThrow('tool "t": it has no execute');
  });

  it('loads neither Nest nor the MCP SDK', async () => {
    const folder = folderWith({
      'main.cjs': `require('nestjs-mcp-tools/fastmcp'); console.log(Object.keys(require.cache).join('\\n'));`,
    });
    const run = startNode([join(folder, 'main.cjs')]);
    expect(await run.exited).toBe(0);
    expect(run.stdout).toContain('bridges/fastmcp/index.js');
    expect(run.stdout).not.toMatch(/@nestjs|@modelcontextprotocol/);
  });
});
