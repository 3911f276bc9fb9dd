import { defineTool } from 'nestjs-mcp-tools';
import { z } from 'zod42';

it('lists a schema of another copy of Zod 4 in full, as a package manager may give an app one', async () => {
  const inputSchema = z.object({ name: z.string().min(2).describe('Who'), at: z.date().optional() });
  const tool = defineTool({ name: 'greet', inputSchema, execute: ({ at }) => at.getTime() });
  expect(tool.inputSchema.properties).toEqual({
    name: { type: 'string', minLength: 2, description: 'Who' },
    at: { type: 'string', format: 'date-time' },
  });
  expect((await tool.execute({ name: 'Ann', at: '1970-01-01' })).structuredContent).toBe(0);
});
