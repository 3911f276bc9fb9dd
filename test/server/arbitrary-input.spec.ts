import { isSpecType } from '@modelcontextprotocol/server';
import fc from 'fast-check';
import { defineTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PLATFORMS, serve } from '../support/app.js';
import { envelope, ERAS, post, requestOf } from '../support/clients.js';

const json = fc.jsonValue({ maxDepth: 3 });
const objectWith = (...keys) =>
  fc.dictionary(fc.oneof(fc.constantFrom(...keys, '__proto__', 'constructor'), fc.string()), json, {
    maxKeys: 4,
  });
const METHODS = [
  'initialize',
  'ping',
  'tools/list',
  'tools/call',
  'server/discover',
  'logging/setLevel',
  'resources/read',
  'notifications/cancelled',
];
const message = fc.record(
  {
    jsonrpc: fc.oneof({ weight: 9, arbitrary: fc.constant('2.0') }, json),
    id: fc.oneof(fc.integer(), fc.string(), json),
    method: fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...METHODS) }, json),
    params: fc.oneof(
      json,
      objectWith('name', 'arguments', '_meta', 'requestId', 'requestState'),
      fc.record({
        name: fc.constant('zod'),
        arguments: json,
        _meta: fc.oneof(json, fc.constant(envelope())),
      }),
    ),
  },
  { requiredKeys: ['jsonrpc'] },
);
const tools = [
  defineTool({
    name: 'zod',
    inputSchema: z.object({ a: z.number().optional(), b: z.array(z.date()).optional() }),
    execute: (input) => input,
  }),
  defineTool({
    name: 'json',
    inputSchema: { type: 'object', properties: { a: { type: 'object' } } },
    execute: (input) => ({ input }),
  }),
];

function expectSound({ status, messages, text }) {
  expect(status).toBeLessThan(500);
  expect(messages.length > 0 || status === 202).toBe(true);
  for (const { id, ...rest } of messages)
    expect(isSpecType.JSONRPCMessage({ ...rest, id: id ?? undefined })).toBe(true);
  expect(text).not.toMatch(/Reference:|TypeError|Cannot read|node_modules/);
}

describe.each(PLATFORMS)('arbitrary JSON on %s', (platform) => {
  it('as a message always gets valid JSON-RPC, and no internal error', async () => {
    const { url, log } = await serve({ platform, tools });
    const bodies = fc.oneof(json, { weight: 5, arbitrary: message }, fc.array(message, { maxLength: 3 }));
    await fc.assert(
      fc.asyncProperty(bodies, fc.constantFrom(...ERAS), async (body, era) => {
        const { headers } = requestOf(
          era,
          METHODS.includes(body?.method) ? body.method : 'ping',
          body?.params?.name === 'zod' ? { name: 'zod' } : {},
        );
        expectSound(await post(url, { body: JSON.stringify(body), headers }));
      }),
      { numRuns: 600 },
    );
    expect(log.text()).not.toMatch(/^error/m);
  });

  it('as arguments always gets a result or a refusal', async () => {
    const { url, log } = await serve({ platform, tools });
    await fc.assert(
      fc.asyncProperty(
        fc.oneof(json, objectWith('a', 'b')),
        fc.constantFrom('zod', 'json'),
        fc.constantFrom(...ERAS),
        async (args, name, era) => {
          expectSound(await post(url, requestOf(era, 'tools/call', { name, arguments: args })));
        },
      ),
      { numRuns: 300 },
    );
    expect(log.text()).not.toMatch(/^error/m);
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
});
