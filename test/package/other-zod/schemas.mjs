// Zod 3.25 and Zod 4 both have these two entry points.
import assert from 'node:assert/strict';
import { defineTool } from 'nestjs-mcp-tools';
import { z as z3 } from 'zod/v3';
import { z as z4 } from 'zod/v4';

const toolOf = (z) =>
  defineTool({
    name: 'greet',
    inputSchema: z.object({ name: z.string().min(2).describe('Who') }),
    execute: ({ name }) => name,
  });

assert.throws(() => toolOf(z3), /this is a Zod 3 schema/);
assert.deepEqual(toolOf(z4).inputSchema.properties, {
  name: { type: 'string', minLength: 2, description: 'Who' },
});
await assert.rejects(toolOf(z4).execute({ name: 'A' }), /name: Too small/);
