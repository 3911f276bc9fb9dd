import { APP_GUARD } from '@nestjs/core';
import { defineTool, getToolContext } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { CLIENTS, connect, textOf } from '../support/clients.js';
import { aborted, deferred, failureOf, never } from '../support/waiting.js';

const picture = {
  content: [{ type: 'image', data: 'aGk=', mimeType: 'image/png', annotations: { priority: 1 } }],
  structuredContent: { width: 1 },
};
const guard = { canActivate: (context) => getToolContext(context)?.definition.name !== 'far__header' };

async function start(entry) {
  const started = deferred();
  const far = await serve({
    tools: [
      defineTool({ name: 'picture', annotations: { readOnlyHint: true }, execute: () => picture }),
      defineTool({ name: 'header', execute: (_input, { request }) => String(request.headers.authorization) }),
      defineTool({
        name: 'wait',
        execute: (_input, context) => (started.resolve(context), context.progress(1), never()),
      }),
      defineTool({ name: 'ask', execute: (_input, { confirm }) => confirm('Sure?') }),
    ],
  });
  const near = await serve({
    mcpServers: { far: { url: far.url, ...entry } },
    providers: [{ provide: APP_GUARD, useValue: guard }],
  });
  return { ...near, started: started.promise };
}

describe.each(['legacy', 'modern'])('a gateway to a %s server', (protocol) => {
  it.each(CLIENTS)(
    'serves a %s client content, annotations, questions, progress and cancellation, behind its guards',
    async (kind) => {
      const { url, started } = await start({ expose: true, protocol });
      const client = await connect(kind, url, { onElicit: () => ({ action: 'accept', content: {} }) });
      expect((await client.listTools()).tools).toContainEqual(
        expect.objectContaining({ name: 'far__picture', annotations: { readOnlyHint: true } }),
      );
      expect(await client.call('far__picture')).toMatchObject(picture);
      expect(textOf(await client.call('far__ask'))).toBe('true');
      expect(textOf(await client.call('far__header'))).toBe('Forbidden resource');

      const controller = new AbortController();
      await failureOf(
        client.call('far__wait', {}, { signal: controller.signal, onprogress: () => controller.abort() }),
      );
      expect((await aborted((await started).signal)).code).toBe('ABORTED');
    },
  );
});

it('serves and forwards nothing unless the entry says so', async () => {
  const { url, registry } = await start();
  expect(await (await connect('modern', url)).names()).toEqual([]);
  const caller = {
    request: { headers: { authorization: 'Bearer mine' } },
    auth: { token: 'mine', scopes: [] },
    skipGuards: true,
  };
  expect(textOf(await registry.call('far__header', {}, caller))).toBe('undefined');
});
