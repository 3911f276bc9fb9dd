// What clients hold and send back: session ids and question states.
import { SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/server';
import fc from 'fast-check';
import { defineTool } from 'nestjs-mcp-tools';
import { Session } from '../../lib/server/http/legacy/session.js';
import { serve } from '../support/app.js';
import { post, requestOf, textOf } from '../support/clients.js';
import { answerTo, callOnce } from '../support/questions.js';

/** The text with one piece of it replaced. */
const damaged = (text, unit) =>
  fc
    .tuple(fc.nat(text.length), fc.nat(8), fc.string({ unit, maxLength: 8 }))
    .map(([at, length, put]) => text.slice(0, at) + put + text.slice(at + length))
    .filter((changed) => changed !== text);

describe('a session id', () => {
  const some = (...keys) =>
    fc.record(Object.fromEntries(keys.map((key) => [key, fc.constant({})])), { requiredKeys: [] });
  const capabilities = fc.record(
    { elicitation: some('form', 'url'), sampling: some('tools', 'context'), roots: some() },
    { requiredKeys: [] },
  );

  it('gives back the version and the capabilities that went into it', () => {
    fc.assert(
      fc.property(fc.constantFrom(...SUPPORTED_PROTOCOL_VERSIONS), capabilities, (version, declared) => {
        const session = Session.read(Session.newId(version, declared), '');
        expect([session.version, session.capabilities]).toEqual([version, declared]);
      }),
    );
  });

  it('that is damaged is served or is not found, and nothing else', async () => {
    const { url, log } = await serve({});
    const ids = fc.oneof(
      damaged(`${'a'.repeat(22)}.2025-11-25.127`, fc.constantFrom(...'a0-._9 ')),
      fc.string({ minLength: 1 }),
    );
    const statuses = new Set();
    await fc.assert(
      fc.asyncProperty(ids, fc.constantFrom('ping', 'tools/list'), async (id, method) => {
        const { status, message } = await post(url, requestOf('legacy', method), {
          headers: { 'mcp-session-id': id },
        });
        statuses.add(status);
        expect(status === 200 ? message.result : message.error.code).toEqual(
          status === 200 ? expect.any(Object) : -32001,
        );
      }),
      { numRuns: 300 },
    );
    expect(statuses).toEqual(new Set([200, 404]));
    expect(log.text()).not.toMatch(/^error/m);
  });
});

describe('a question state', () => {
  async function start() {
    let paid = 0;
    const execute = async (_input, { confirm }) => ((await confirm('Pay?')) ? `paid ${++paid}` : 'declined');
    const served = await serve({
      tools: [defineTool({ name: 'pay', inputSchema: { type: 'object' }, execute })],
    });
    return { ...served, paid: () => paid };
  }

  it('that is damaged answers no question, and leaves the real one good', async () => {
    const { url, log, paid } = await start();
    const answer = answerTo(await callOnce(url, 'pay'));
    // The last character of base64 has bits to spare, so it alone may change and mean the same.
    const isReallyOther = (state) =>
      !state.replace(/[\s=]/g, '').startsWith(answer.requestState.slice(0, -1));
    const states = fc.oneof(
      damaged(answer.requestState, 'binary').filter(isReallyOther),
      fc.string().map((text) => `q1.${text}`),
      fc.jsonValue(),
    );
    await fc.assert(
      fc.asyncProperty(states, async (requestState) => {
        const { result, error } = await callOnce(url, 'pay', { ...answer, requestState });
        expect(error?.code ?? result.resultType).toEqual(error ? -32602 : 'input_required');
      }),
      { numRuns: 300 },
    );
    expect(paid()).toBe(0);
    expect(textOf((await callOnce(url, 'pay', answer)).result)).toBe('paid 1');
    expect(log.text()).not.toMatch(/^error/m);
  });

  it('with any answer but an acceptance pays nothing, and gets a response', async () => {
    const { url, log, paid } = await start();
    const answers = fc.oneof(
      fc.jsonValue(),
      fc.record({
        action: fc.oneof(fc.constantFrom('decline', 'cancel'), fc.jsonValue()),
        content: fc.jsonValue(),
      }),
    );
    await fc.assert(
      fc.asyncProperty(answers, async (answer) => {
        const { result, error } = await callOnce(url, 'pay', answerTo(await callOnce(url, 'pay'), answer));
        expect(result ?? error).toBeDefined();
      }),
    );
    expect(paid()).toBe(0);
    expect(log.text()).not.toMatch(/^error/m);
  });
});
