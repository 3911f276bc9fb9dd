import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { jest } from '@jest/globals';
import { inputRequired } from '@modelcontextprotocol/server';
import { NotFoundException } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import fc from 'fast-check';
import { defineTool, getToolContext } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { HttpEndpoint } from '../../lib/server/http/http-endpoint.js';
import { PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { ERAS, post, requestOf, send } from '../support/clients.js';
import { ACCEPT } from '../support/questions.js';

const tool = (name, execute, options) => defineTool({ name, execute, ...options });
const FORM = {
  message: 'Name?',
  requestedSchema: { type: 'object', properties: { name: { type: 'string' } } },
};
const SAMPLING = { messages: [], maxTokens: 1 };
/** A tool that talks to its client, and returns what it heard or what went wrong. */
const talker = (name, talk) =>
  tool(name, (_input, { mcp }) =>
    Promise.resolve(mcp.mcpReq)
      .then(talk)
      .then(
        (heard) => ({ heard }),
        ({ message }) => ({ message }),
      ),
  );
/** A tool that asks in the SDK's way, and then returns the answers. */
const asker = (name, wanted) =>
  tool(name, (_input, { mcp: { mcpReq } }) =>
    mcpReq.inputResponses || mcpReq.requestState()
      ? { heard: mcpReq.inputResponses, state: mcpReq.requestState() }
      : { resultType: 'input_required', ...wanted },
  );
const talkingTools = [
  tool('progress', (_input, { progress }) => (progress(1, 2, 'half'), progress(2), 'done')),
  tool('bad_progress', (_input, { progress }) => (progress(1), progress(2n), 'done')),
  tool('asks', (_input, { confirm }) => confirm('Sure?')),
  tool('reports_and_asks', (_input, { progress, confirm }) => (progress(1), confirm('Sure?'))),
  talker('logs', ({ log }) => log('info', { a: 1 }, 'orders')),
  talker('notifies', ({ notify }) => notify({ method: 'own/notice', params: { a: 1 } })),
  talker('oversteps', ({ notify }) => notify({ method: 'notifications/prompts/list_changed' })),
  talker('elicits', ({ elicitInput }) => elicitInput(FORM)),
  talker('samples', ({ requestSampling }) => requestSampling(SAMPLING)),
  talker('sends', ({ send }) => send({ method: 'roots/list' })),
  asker('needs_form', { inputRequests: { form: inputRequired.elicit(FORM) }, requestState: 'own' }),
  asker('needs_sampling', { inputRequests: { text: inputRequired.createMessage(SAMPLING) } }),
  asker('needs_nothing', {}),
];
const tools = [
  ...talkingTools,
  tool('add', ({ a }) => ({ sum: a + 1 }), {
    inputSchema: z.object({ a: z.number() }),
    outputSchema: z.object({ sum: z.number() }),
  }),
  tool('echo', (input) => ({ input }), { inputSchema: { type: 'object' } }),
  tool('list', () => [1], { outputSchema: z.array(z.number()) }),
  tool('scalar', () => 7),
  tool('silent', () => {}),
  tool('meta', () => ({ content: [], _meta: { a: 1 } })),
  tool('blocks', () => ({
    content: [
      { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' },
      { type: 'resource_link', uri: 'doc://a', name: 'a' },
    ],
  })),
  tool('context', (_input, { mcp }) => ({
    id: mcp.mcpReq.id,
    session: mcp.sessionId,
    meta: mcp.mcpReq._meta,
    envelope: mcp.mcpReq.envelope,
  })),
  tool('own_span', () => void trace.getTracer('test').startSpan('own work').end()),
  tool('missing', () => Promise.reject(new NotFoundException('None'))),
  tool('crashes', () => Promise.reject(new Error('secret'))),
  tool('huge', () => 'x'.repeat(20_000)),
  tool('mirrored', () => 'ran', {
    inputSchema: { type: 'object', properties: { a: { type: 'integer', 'x-mcp-header': 'A' } } },
  }),
  tool('scoped', () => 'ran', { scopes: ['write'] }),
  tool('guarded', () => 'ran'),
  tool('hidden', () => 'ran'),
  tool('inner', () => 'ran', { expose: false }),
];
const options = {
  tools,
  // Some requests leave a question open, and the app's close would wait for its call.
  limits: { maxResultBytes: 10_000, shutdownMs: 100 },
  server: { visible: ({ name }, { request }) => name !== 'hidden' || 'x-sees-all' in request.headers },
  providers: [
    {
      provide: APP_GUARD,
      useValue: { canActivate: (context) => getToolContext(context)?.definition.name !== 'guarded' },
    },
  ],
};

const junk = fc.jsonValue({ maxDepth: 1 });
const META = [
  'progressToken',
  'traceparent',
  'own',
  ...['protocolVersion', 'clientInfo', 'clientCapabilities', 'logLevel', 'related-task'].map(
    (key) => `io.modelcontextprotocol/${key}`,
  ),
];
const HEADERS = [
  'mcp-protocol-version',
  'mcp-method',
  'mcp-name',
  'mcp-session-id',
  'accept',
  'origin',
  'x-sees-all',
  'mcp-param-a',
];
const VALUES = [
  '',
  '1',
  'add',
  'tools/list',
  '2025-06-18',
  '2026-07-28',
  '1999-01-01',
  'application/json',
  'text/event-stream',
  '*/*',
  '2024-11-05',
  '2025-03-26',
  `${'a'.repeat(22)}.2025-11-25.3`,
];
const change = fc.oneof(
  fc.record({
    part: fc.constant('body'),
    key: fc.constantFrom('jsonrpc', 'id', 'params', 'extra'),
    value: fc.option(junk, { nil: undefined }),
  }),
  fc.record({
    part: fc.constant('params'),
    key: fc.constantFrom('name', 'arguments', '_meta', 'cursor', 'task', 'requestState', 'inputResponses'),
    value: fc.option(junk, { nil: undefined }),
  }),
  fc.record({
    part: fc.constant('meta'),
    key: fc.constantFrom(...META),
    value: fc.option(junk, { nil: undefined }),
  }),
  fc.record({
    part: fc.constant('headers'),
    key: fc.constantFrom(...HEADERS),
    value: fc.constantFrom(...VALUES),
  }),
);
function httpRequestOf({ era, name, args, meta, capabilities, session, accept, changes = [] }) {
  const { body, headers } = requestOf(
    era,
    name ? 'tools/call' : 'tools/list',
    { ...(name && { name, arguments: args }), _meta: { ...meta } },
    { capabilities },
  );
  if (era === 'legacy' && session) headers['mcp-session-id'] = session;
  if (accept) headers.accept = accept;
  const parts = { body, headers, params: body.params, meta: body.params._meta };
  for (const { part, key, value } of changes) parts[part][key] = value;
  return { body, headers };
}

const requests = fc
  .record({
    era: fc.constantFrom(...ERAS),
    name: fc.option(fc.constantFrom(...tools.map(({ name }) => name), 'nope'), { nil: undefined }),
    args: fc.oneof(fc.record({ a: fc.integer() }), fc.dictionary(fc.string(), junk)),
    meta: fc.constantFrom({}, { progressToken: 'p' }),
    capabilities: fc.constantFrom({}, { elicitation: {} }),
    session: fc.constantFrom(
      undefined,
      `${'a'.repeat(22)}.2025-11-25.0`,
      ...['2025-06-18.3', '2024-11-05.0'].map((rest) => `${'a'.repeat(22)}.${rest}`),
    ),
    accept: fc.constantFrom(undefined, undefined, undefined, 'application/json', 'text/event-stream'),
    changes: fc.array(change, { maxLength: 2 }),
  })
  .map(httpRequestOf);

const ANSWERS = {
  'elicitation/create': ACCEPT,
  'sampling/createMessage': { role: 'assistant', model: 'm', content: { type: 'text', text: 'Hi' } },
  'roots/list': { roots: [] },
};

/** Like `post`, but it answers a question that comes in the middle of a 2025 session's response. */
async function postAndAnswer(url, request) {
  const response = await send(url, request);
  if (!response.headers.get('content-type')?.includes('event-stream'))
    return {
      status: response.status,
      streamed: false,
      messages: [await response.text()].filter(Boolean).flatMap((text) => JSON.parse(text)),
    };
  const messages = [];
  for await (const line of createInterface(Readable.fromWeb(response.body))) {
    if (!line.startsWith('data: ')) continue;
    const message = JSON.parse(line.slice('data: '.length));
    const asks = message.method in ANSWERS;
    messages.push(asks ? { ...message, id: 'random' } : message);
    const headers = { 'mcp-session-id': request.headers['mcp-session-id'] };
    // Without a session, an answer cannot find its question.
    if (asks && !headers['mcp-session-id']) break;
    if (asks)
      await post(url, { headers, body: { jsonrpc: '2.0', id: message.id, result: ANSWERS[message.method] } });
  }
  return { status: response.status, streamed: true, messages };
}

/** Less what is random by design. */
function comparable({ status, streamed, messages }) {
  const text = JSON.stringify(messages)
    .replace(/Reference: [\w-]+/g, 'Reference')
    .replace(/"requestState":"q1[^"]+"/g, '"requestState":""')
    .replace(/"traceparent":"00-[\w-]+"/g, '"traceparent":""');
  return { status, streamed, messages: JSON.parse(text) };
}

describe.each(PLATFORMS)('the direct path on %s', (platform) => {
  it("gives the same status and messages as the SDK's", async () => {
    const [direct, viaSdk] = [
      await serve({ platform, ...options }),
      await serve({ platform, ...options, viaSdk: true }),
    ];
    const sdkPath = jest.spyOn(HttpEndpoint.prototype, 'viaSdk');
    afterTest(() => sdkPath.mockRestore());
    let [directAnswers, inSessions, questions] = [0, 0, 0];
    await fc.assert(
      fc.asyncProperty(requests, async (request) => {
        sdkPath.mockClear();
        const answer = await postAndAnswer(direct.url, request);
        const isDirect = answer.status === 200 && sdkPath.mock.calls.length === 0;
        if (isDirect) directAnswers++;
        if (isDirect && request.headers['mcp-session-id']) inSessions++;
        if (answer.messages[0]?.method === 'elicitation/create') questions++;
        sdkPath.mockClear();
        expect(comparable(answer)).toEqual(comparable(await postAndAnswer(viaSdk.url, request)));
        if (answer.status === 200) expect(sdkPath).toHaveBeenCalled();
      }),
      { numRuns: Number(process.env.RUNS ?? 700) },
    );
    expect(directAnswers).toBeGreaterThan(200);
    expect(inSessions).toBeGreaterThan(50);
    expect(questions).toBeGreaterThan(0);
  }, 300_000);
});

describe('a call that talks to its client', () => {
  const TRACE = 'a'.repeat(32);
  const exporter = new InMemorySpanExporter();
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  beforeAll(() => provider.register());
  afterAll(() => provider.shutdown());

  const sessionWith = (bits) => `${'a'.repeat(22)}.2025-11-25.${bits}`;
  const clients = [
    { era: 'modern', capabilities: {} },
    { era: 'modern', capabilities: { elicitation: {}, sampling: {}, roots: {} } },
    { era: 'legacy', session: sessionWith(0) },
    { era: 'legacy', session: sessionWith(127) },
  ].flatMap((client) => [undefined, 'application/json'].map((accept) => ({ ...client, accept })));

  async function answerAndSpans(url, request) {
    exporter.reset();
    const answer = comparable(await postAndAnswer(url, request));
    const finished = exporter.getFinishedSpans();
    const spans = finished.map((span) => {
      const { name, kind, attributes, status, parentSpanContext } = span;
      const parent = finished.find((other) => other.spanContext().spanId === parentSpanContext?.spanId);
      const isInTrace = span.spanContext().traceId === TRACE;
      return { name, kind, attributes, status, isInTrace, parent: parent?.name };
    });
    return { ...answer, spans: spans.sort((a, b) => a.name.localeCompare(b.name)) };
  }

  it.each([false, true])(
    "stays on the direct path, with the SDK's messages and spans (traced: %s)",
    async (openTelemetry) => {
      const direct = await serve({ ...options, openTelemetry });
      const viaSdk = await serve({ ...options, openTelemetry, viaSdk: true });
      const sdkPath = jest.spyOn(HttpEndpoint.prototype, 'viaSdk');
      afterTest(() => sdkPath.mockRestore());
      const meta = { progressToken: 1, traceparent: `00-${TRACE}-${'b'.repeat(16)}-01` };
      const names = [...talkingTools.map(({ name }) => name), 'own_span', 'missing', undefined];
      const seen = new Set();
      for (const client of clients) {
        for (const name of names) {
          const request = httpRequestOf({ ...client, name, meta });
          sdkPath.mockClear();
          const answer = await answerAndSpans(direct.url, request);
          expect(sdkPath.mock.calls.filter(([exchange]) => exchange.request.body.method)).toEqual([]);
          expect({ client, name, ...answer }).toEqual({
            client,
            name,
            ...(await answerAndSpans(viaSdk.url, request)),
          });
          for (const { method, result } of answer.messages) seen.add(method ?? result?.resultType);
          for (const { name, parent, isInTrace } of answer.spans)
            if (isInTrace) seen.add(`${parent} > ${name}`);
        }
      }
      const told = ['notifications/progress', 'notifications/message', 'own/notice', 'input_required'];
      const spans = [
        'tools/call own_span > own work',
        'tools/call asks > elicitation/create',
        'undefined > tools/list',
      ];
      expect([...seen]).toEqual(
        expect.arrayContaining([...Object.keys(ANSWERS), ...told, ...(openTelemetry ? spans : [])]),
      );
    },
  );

  it('is answered although a span processor throws', async () => {
    const { url } = await serve({ ...options, openTelemetry: true });
    for (const hook of ['onStart', 'onEnd']) {
      const fault = jest.spyOn(SimpleSpanProcessor.prototype, hook).mockImplementation(() => {
        throw new Error('The processor is broken.');
      });
      const request = httpRequestOf({ era: 'modern', name: 'progress', meta: { progressToken: 1 } });
      const { messages } = await postAndAnswer(url, request);
      expect(fault).toHaveBeenCalled();
      fault.mockRestore();
      expect(messages).toMatchObject([
        { params: { progress: 1 } },
        {},
        { result: { content: [{ text: 'done' }] } },
      ]);
    }
  });
});
