// Compiled with the examples: what the docs say that the compiler checks.
import { tool } from 'ai';
import { FastMCP } from 'fastmcp';
import { defineTool, Tool } from 'nestjs-mcp-tools';
import { toFastMCPTool } from 'nestjs-mcp-tools/fastmcp';
import { z } from 'zod';

const inputSchema = z.object({ id: z.string() });

export class Tools {
  // @ts-expect-error -- the parameter does not fit the schema
  @Tool({ inputSchema })
  find(_input: { id: number }) {}
}

// @ts-expect-error -- the input has no such field
const callback = defineTool({ name: 'find', inputSchema, execute: ({ name }) => name });
new FastMCP({ name: 'types', version: '1.0.0' }).addTool(toFastMCPTool('find', callback));

const bridged = toFastMCPTool('find', tool({ inputSchema, execute: ({ id }) => id }));
void bridged.execute({ id: '1' });
// @ts-expect-error -- the bridge keeps the input's type
void bridged.execute({ id: 1 });
