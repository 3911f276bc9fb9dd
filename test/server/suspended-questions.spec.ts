import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { NotFoundException, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { defineTool, EnableTool, getToolContext, Resource, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { CLIENTS, connect, post, requestOf, send, textOf } from '../support/clients.js';
import { fixture } from '../support/processes.js';
import { ACCEPT, answerTo, callOnce, CAN_BE_ASKED } from '../support/questions.js';
import { aborted, deferred, failureOf, never, until } from '../support/waiting.js';

const stateSecret = 'the same on every replica of this test';
const onElicit = () => ACCEPT;
const as = (user, tenant = 'a') => ({ headers: { user, tenant } });
const main = (app) =>
  app.use((request, _response, next) => {
    const { user: id, tenant } = request.headers;
    if (id) request.user = { id, tenant };
    next();
  });

/** An app whose tool `pay` asks inside a transaction. `steps` and `outcomes` say what happened in it. */
async function shop({ tools = [], ...options } = {}) {
  const [steps, outcomes] = [[], []];
  const pay = async (_input, { confirm }) => {
    steps.push('begin');
    try {
      if (await confirm('Pay?')) steps.push('paid');
      return 'done';
    } catch (error) {
      steps.push(error.code);
      throw error;
    } finally {
      steps.push('release');
    }
  };
  const app = await serve({ main, ...options, tools: [defineTool({ name: 'pay', execute: pay }), ...tools] });
  app.registry.calls$.subscribe(({ outcome }) => outcomes.push(outcome));
  return { ...app, steps, outcomes };
}

/** A bus in memory. A replica whose `held` is an array hears nothing until `catchUp`, and one that `isGone` counts as ended. */
function network() {
  const members = [];
  return () => {
    const member = {
      subscribe: (listener, id) => void members.push(Object.assign(member, { listener, id })),
      hasReplica: async (id) => members.some((other) => other.id === id && !other.isGone),
      publish: (text) =>
        members.forEach((other) => setImmediate(() => other.held?.push(text) ?? other.listener(text))),
      catchUp() {
        member.held.forEach(member.listener);
        member.held = undefined;
      },
    };
    return member;
  };
}

async function replicas(count, options) {
  const join = network();
  const started = [];
  for (let index = 0; index < count; index++) {
    const bus = join();
    started.push({ bus, ...(await shop({ ...options, server: { bus, stateSecret } })) });
  }
  return started;
}

describe.each(CLIENTS)('a question to a %s client', (kind) => {
  it('leaves no transaction open, and runs nothing twice', async () => {
    const { url, steps, outcomes } = await shop();
    const client = await connect(kind, url, { onElicit });
    for (let round = 0; round < 20; round++) {
      expect(textOf(await client.call('pay'))).toBe('done');
      expect([steps.splice(0), outcomes.splice(0)]).toEqual([['begin', 'paid', 'release'], ['ok']]);
    }
  });

  it.each([
    ['the total cap', { maxTotalMs: 300 }, 'TIMEOUT'],
    ['the shutdown', { shutdownMs: 50 }, 'ABORTED'],
  ])('that gets no answer rejects at %s', async (_when, limits, code) => {
    const { url, steps, outcomes, close } = await shop({ limits });
    const asked = deferred();
    const client = await connect(kind, url, { onElicit: () => (asked.resolve(), never()) });
    client.call('pay').catch(() => {});
    await asked.promise;
    if (code === 'ABORTED') await close();
    await until(() => steps.includes('release'));
    expect([steps, outcomes]).toEqual([['begin', code, 'release'], [code]]);
  });

  it('is refused past the limit of open questions, until one is answered', async () => {
    const { url } = await shop({ limits: { maxOpenQuestions: 1 } });
    const [asked, answer] = [deferred(), deferred()];
    const client = await connect(kind, url, { onElicit: () => (asked.resolve(), answer.promise) });
    const first = client.call('pay');
    await asked.promise;
    expect(textOf(await client.call('pay'))).toMatch(/limit of 1 open questions. It is safe to try again/);
    answer.resolve(ACCEPT);
    expect([textOf(await first), textOf(await client.call('pay'))]).toEqual(['done', 'done']);
  });

  it("gets its answer when only the tool's own guard names the user", async () => {
    const signIn = {
      canActivate: (context) => Boolean((context.switchToHttp().getRequest().user = { id: 'ann' })),
    };
    @EnableTool()
    class Own {
      @Tool() @UseGuards(signIn) own(@ToolCtx() { confirm }) {
        return confirm('Sure?');
      }
    }
    const { url, registry } = await shop({ providers: [Own] });
    registry.register(
      defineTool({ name: 'outer', execute: (_input, context) => registry.call('own', {}, context) }),
    );
    const client = await connect(kind, url, { onElicit });
    expect([textOf(await client.call('own')), textOf(await client.call('outer'))]).toEqual(['true', 'true']);
  });

  it('may be asked beside another, and progress follows its answer', async () => {
    const both = async (_input, { confirm, progress }) => {
      const answers = await Promise.all([confirm('One?'), confirm('Two?'), confirm('Two?')]);
      progress(77);
      await sleep(20);
      return answers.join();
    };
    const { url } = await shop({ tools: [defineTool({ name: 'both', execute: both })] });
    const client = await connect(kind, url, {
      onElicit: ({ message }) => (message === 'One?' ? { action: 'decline' } : ACCEPT),
    });
    const seen = [];
    const result = await client.call('both', {}, { onprogress: ({ progress }) => seen.push(progress) });
    expect(textOf(result)).toBe('false,true,true');
    expect(seen).toContain(77);
  });
});

describe('a suspended call', () => {
  it('takes an answer once, whether it comes again later or at the same time', async () => {
    const { url, steps } = await shop();
    const answer = answerTo(await callOnce(url, 'pay'));
    const responses = [
      ...(await Promise.all([1, 2].map(() => callOnce(url, 'pay', answer)))),
      await callOnce(url, 'pay', answer),
    ];
    expect(responses.map(({ error }) => error?.code).sort()).toEqual([-32602, -32602, undefined]);
    expect(steps).toEqual(['begin', 'paid', 'release']);
  });

  it('asks again when a retry brings no answer', async () => {
    const { url, steps } = await shop();
    const { requestState } = answerTo(await callOnce(url, 'pay'));
    const again = await callOnce(url, 'pay', { requestState });
    expect(textOf((await callOnce(url, 'pay', answerTo(again))).result)).toBe('done');
    expect(steps).toEqual(['begin', 'paid', 'release']);
  });

  it('is resumed only by a retry that passes the guards again', async () => {
    let allowed = true;
    const guard = { canActivate: (context) => !getToolContext(context) || allowed };
    const { url, steps } = await shop({ providers: [{ provide: APP_GUARD, useValue: guard }] });
    const answer = answerTo(await callOnce(url, 'pay'));
    allowed = false;
    expect(textOf((await callOnce(url, 'pay', answer)).result)).toBe('Forbidden resource');
    expect(steps).toEqual(['begin']);
    allowed = true;
    expect(textOf((await callOnce(url, 'pay', answer)).result)).toBe('done');
  });

  it('gives its outcome to the retry, if it has ended without the answer', async () => {
    const impatient = (_input, { confirm }) => Promise.race([confirm('Sure?'), sleep(20, 'gave up')]);
    const { url, outcomes } = await shop({ tools: [defineTool({ name: 'impatient', execute: impatient })] });
    const answer = answerTo(await callOnce(url, 'impatient'));
    await until(() => outcomes.length);
    expect(textOf((await callOnce(url, 'impatient', answer)).result)).toBe('gave up');
  });

  it('keeps its call with a secret and no bus, so one yes counts once however often it is sent', async () => {
    const { url, steps, outcomes } = await shop({ server: { stateSecret } });
    const answer = answerTo(await callOnce(url, 'pay'));
    expect(textOf((await callOnce(url, 'pay', answer)).result)).toBe('done');
    expect((await callOnce(url, 'pay', answer)).error.code).toBe(-32602);
    expect([steps, outcomes]).toEqual([
      ['begin', 'paid', 'release'],
      ['ok', 'INVALID_ARGUMENTS'],
    ]);
  });

  it('starts again after a restart with the same secret and no bus', async () => {
    const [a, b] = [await shop({ server: { stateSecret } }), await shop({ server: { stateSecret } })];
    const answer = answerTo(await callOnce(a.url, 'pay'));
    await a.close();
    expect(textOf((await callOnce(b.url, 'pay', answer)).result)).toBe('done');
    expect([a.steps, a.outcomes]).toEqual([['begin', 'ABORTED', 'release'], ['ABORTED']]);
    expect([b.steps, b.outcomes]).toEqual([['begin', 'paid', 'release'], ['ok']]);
  });
});

describe('an answer that reaches another replica', () => {
  it('resumes the call where it waits, once', async () => {
    const [a, b, c] = await replicas(3);
    const answer = answerTo(await callOnce(a.url, 'pay'));
    const responses = await Promise.all([b, c].map(({ url }) => callOnce(url, 'pay', answer)));
    expect(responses.filter(({ result }) => result && !result.isError)).toHaveLength(1);
    expect([a.steps, b.steps, c.steps]).toEqual([['begin', 'paid', 'release'], [], []]);
    expect(a.outcomes).toEqual(['ok']);
    // The others remember it, though the owner has gone.
    await a.close();
    expect((await callOnce(b.url, 'pay', answer)).error.code).toBe(-32602);
  });

  it('carries progress, notifications, the next question, a failure and a cancellation', async () => {
    const waiting = deferred();
    @EnableTool()
    class Tools {
      @Tool() async twice(@ToolCtx() { confirm, progress, mcp, signal }) {
        await confirm('One?');
        progress(1);
        await mcp.mcpReq.notify({ method: 'notifications/hello' });
        await confirm('Two?');
        waiting.resolve(signal);
        await never();
      }
      @Resource({ uri: 'docs://gone' }) async gone(@ToolCtx() { confirm }) {
        await confirm('Sure?');
        throw new NotFoundException('It has gone');
      }
    }
    const [a, b] = await replicas(2, { providers: [Tools] });
    const request = (method, params) => requestOf('modern', method, params, { capabilities: CAN_BE_ASKED });
    const first = answerTo(await callOnce(a.url, 'twice'));
    const second = await post(
      b.url,
      request('tools/call', { name: 'twice', ...first, _meta: { progressToken: 'p' } }),
    );
    expect(second.messages).toMatchObject([
      { params: { progressToken: 'p', progress: 1 } },
      { method: 'notifications/hello' },
      { result: { resultType: 'input_required' } },
    ]);
    const controller = new AbortController();
    const last = failureOf(callOnce(b.url, 'twice', answerTo(second.message), { signal: controller.signal }));
    const signal = await waiting.promise;
    controller.abort();
    await last;
    expect((await aborted(signal)).code).toBe('ABORTED');

    const read = async (url, more) =>
      (await post(url, request('resources/read', { uri: 'docs://gone', ...more }))).message;
    expect((await read(b.url, answerTo(await read(a.url)))).error).toMatchObject({
      data: { uri: 'docs://gone' },
    });
  });

  /** Makes each wait seem to have taken `ms` longer. */
  function hurry(ms) {
    const [now, startedAt] = [performance.now.bind(performance), performance.now()];
    const clock = jest
      .spyOn(performance, 'now')
      .mockImplementation(() => now() + (now() - startedAt > 1000 ? ms : 0));
    afterTest(() => clock.mockRestore());
  }

  it('does not start the call again while its owner is only slow, and may be sent once more', async () => {
    const [a, b] = await replicas(2);
    const answer = answerTo(await callOnce(a.url, 'pay'));
    a.bus.held = [];
    hurry(10_000);
    expect(textOf((await callOnce(b.url, 'pay', answer)).result)).toContain('safe to send again');
    a.bus.catchUp();
    expect(textOf((await callOnce(b.url, 'pay', answer)).result)).toBe('done');
    expect([a.steps, b.steps]).toEqual([['begin', 'paid', 'release'], []]);
  });

  it('starts the call again after 30 seconds of silence, if the bus cannot tell who is there', async () => {
    const [a, b] = await replicas(2);
    const answer = answerTo(await callOnce(a.url, 'pay'));
    a.bus.held = [];
    delete b.bus.hasReplica;
    hurry(30_000);
    expect(textOf((await callOnce(b.url, 'pay', answer)).result)).toBe('done');
  });

  it('starts the call again if its owner counts as gone, and the owner then unwinds without acting', async () => {
    const [a, b, c] = await replicas(3);
    const answer = answerTo(await callOnce(a.url, 'pay'));
    Object.assign(a.bus, { held: [], isGone: true });
    const responses = await Promise.all([b, c].map(({ url }) => callOnce(url, 'pay', answer)));
    expect(responses.filter(({ result }) => result)).toHaveLength(1);
    expect([...b.steps, ...c.steps]).toEqual(['begin', 'paid', 'release']);
    a.bus.catchUp();
    await until(() => a.steps.includes('release'));
    expect([a.steps, a.outcomes]).toEqual([['begin', 'ABORTED', 'release'], []]);
  });

  it('starts the call again after its owner has shut down', async () => {
    const [a, b] = await replicas(2);
    const answer = answerTo(await callOnce(a.url, 'pay'));
    await a.close();
    delete b.bus.hasReplica;
    expect(textOf((await callOnce(b.url, 'pay', answer)).result)).toBe('done');
    expect([a.steps, b.steps]).toEqual([
      ['begin', 'ABORTED', 'release'],
      ['begin', 'paid', 'release'],
    ]);
  });
});

describe('a state that a client has kept', () => {
  const examples = JSON.parse(readFileSync(fixture('formats/question-states.json'), 'utf8'));
  const identify = ({ request }) => request.user.id;

  it.each(examples)(
    'is taken from $from, for its own user only',
    async ({ issuedAt, params, identified }) => {
      const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.parse(issuedAt));
      afterTest(() => clock.mockRestore());
      // An app may begin to use server.identify in the same deployment.
      for (const more of identified ? [{ identify }] : [{}, { identify }]) {
        const { url, steps } = await shop({ server: { stateSecret, bus: network()(), ...more } });
        expect(textOf((await callOnce(url, 'pay', params, as('bo'))).result)).toContain('another user');
        expect(steps).not.toContain('paid');
        expect(textOf((await callOnce(url, 'pay', params, as('ann'))).result)).toBe('done');
      }
    },
  );
});

describe('server.identify', () => {
  const server = { identify: ({ request }) => `${request.user.tenant}/${request.user.id}` };

  it("keeps a user from answering a 2026 question of another tenant's user with the same id", async () => {
    const { url, steps } = await shop({ server });
    const answer = answerTo(await callOnce(url, 'pay', {}, as('1', 'a')));
    for (const stranger of [as('1', 'b'), undefined])
      expect(textOf((await callOnce(url, 'pay', answer, stranger)).result)).toContain('another user');
    expect(steps).toEqual(['begin']);
    expect(textOf((await callOnce(url, 'pay', answer, as('1', 'a'))).result)).toBe('done');
  });

  it('keeps that user from answering or cancelling in a 2025 session', async () => {
    const { url, steps } = await shop({ server });
    const headers = { 'mcp-session-id': `${'a'.repeat(22)}.2025-11-25.3` };
    const from = (tenant, body) => send(url, { body: { jsonrpc: '2.0', ...body }, headers }, as('1', tenant));
    const reader = (
      await from('a', { id: 5, method: 'tools/call', params: { name: 'pay' } })
    ).body.getReader();
    const next = async () => JSON.parse(/data: (.+)/.exec(Buffer.from((await reader.read()).value))[1]);
    const { id } = await next();
    await from('b', { id, result: ACCEPT });
    await from('b', { method: 'notifications/cancelled', params: { requestId: 5 } });
    await from('a', { id, result: { action: 'decline' } });
    expect(textOf((await next()).result)).toBe('done');
    expect(steps).toEqual(['begin', 'release']);
  });

  it('fails the call when it is async, since every promise would be the same user', async () => {
    const { url, steps, log } = await shop({ server: { identify: async () => 'ann' } });
    expect((await callOnce(url, 'pay')).result.isError).toBe(true);
    expect([steps, log.text()]).toEqual([[], expect.stringContaining('cannot be async')]);
  });
});
