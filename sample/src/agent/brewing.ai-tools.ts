import { tool } from 'ai';
import { z } from 'zod';

const GUIDE = {
  green: { celsius: 75, minutes: 2 },
  oolong: { celsius: 90, minutes: 3 },
  black: { celsius: 98, minutes: 4 },
};

/** Written for the AI SDK, and served over MCP as it is. */
export const brewingTools = {
  brewingGuide: tool({
    description: 'How to brew a kind of tea',
    inputSchema: z.object({
      kind: z.enum(['green', 'oolong', 'black']),
      cups: z.number().int().min(1).default(1),
    }),
    execute: ({ kind, cups }) => ({ ...GUIDE[kind], grams: 2.5 * cups }),
  }),
};
