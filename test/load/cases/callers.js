// Callers who ask for more than the app can hold, and tools that give more than it can send.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { defineTool } from 'nestjs-mcp-tools';
import { ask, call, open, post, startSession, times, until } from '../support/client.js';
import { gateTool, serveApp } from '../support/programs.js';

const tool = (name, execute, more) => defineTool({ name, inputSchema: { type: 'object' }, execute, ...more });
function* endless(make) {
  for (;;) yield make();
}

export const programs = {
  app({ platform } = {}) {
    const gate = gateTool('stall');
    const tools = [
      gate.tool,
      tool('quick', () => 'ok'),
      tool('ask', (_input, { confirm }) => confirm('Go on?')),
      tool('rows', ({ count }) => ({ rows: times(count, (id) => ({ id, text: 'x'.repeat(1000) })) })),
      tool('objects', () => Readable.from(endless(() => ({}))), { timeoutMs: 500 }),
      tool('nothings', () => Readable.from(endless(() => Buffer.alloc(0))), { timeoutMs: 500 }),
      tool('fail', () => ({ isError: true, content: [{ type: 'text', text: 'x'.repeat(20e6) }] })),
    ];
    let closed = 0;
    const configure = (app) =>
      app
        .getHttpServer()
        .on('request', ({ method }, response) => method === 'POST' && response.on('close', () => closed++));
    const commands = () => ({ ...gate.commands, closedResponses: () => closed });
    return serveApp({ tools }, { platform, configure, commands });
  },
};

/** Calls the stalled tool until some calls are refused. The rest must still finish, and other tools still work. */
async function flood(lab, options, args, atOnce) {
  const app = await lab.start('app', options);
  const [calls, refusals] = [[], []];
  const send = async () => {
    const answer = await call(app, 'stall', args, options);
    if (answer.text !== 'done') refusals.push(answer.text);
  };
  await lab.measure(app, async () => {
    while (refusals.length < 3 * atOnce) {
      calls.push(...times(atOnce, send));
      await until(async () => (await app.ask('count')) + refusals.length === calls.length, 0);
    }
    assert.equal((await call(app, 'quick')).text, 'ok');
  });
  for (const refusal of refusals) assert.match(refusal, /safe to (try|send it) again/);
  const refused = refusals.length;
  await app.ask('release');
  await Promise.all(calls);
  assert.equal(refusals.length, refused);
  assert.equal((await call(app, 'quick', args)).text, 'ok');
  return calls.length - refused;
}

async function leaveUnread(lab, platform) {
  const app = await lab.start('app', { platform });
  const session = await startSession(app);
  // Each answer is about 7 MB. The kernel takes up to 4 MB of it from the app, whether or not the client reads.
  const count = 3500;
  const params = { name: 'rows', arguments: { count } };
  const before = await app.ask('heldBytes');
  await lab.measure(app, async () => {
    for (let index = 0; index < 120; index++) await open(app, 'tools/call', params, index % 2 ? session : {});
    assert.equal((await call(app, 'rows', params.arguments)).result.structuredContent.rows.length, count);
  });
  // The latest clients get their time to read first.
  await until(async () => (await app.ask('heldBytes')) < before + 300e6, 500);
  assert.match(app.log, /not reading.*limits\.maxUnsentBytes/);
}

export const cases = {
  async 'Calls to a stalled tool, without end'(lab) {
    assert.ok((await flood(lab, {}, {}, 10)) > 2500);
  },
  'Calls to a stalled tool, through the SDK': (lab) =>
    // The direct path leaves a request with an unknown key of the protocol's to the SDK.
    flood(lab, { era: 'legacy', _meta: { 'io.modelcontextprotocol/unknown': true } }, {}, 10),
  'Calls of 200 kB to a stalled tool': (lab) =>
    flood(lab, { platform: 'express' }, { text: 'x'.repeat(2e5) }, 5),
  'Calls of 100,000 empty objects to a stalled tool': (lab) =>
    flood(lab, {}, { items: times(100_000, () => ({})) }, 1),
  async 'Questions about large calls, never answered'(lab) {
    const app = await lab.start('app');
    const args = { text: 'x'.repeat(1e6) };
    const { value: last } = await lab.measure(app, () =>
      until(async () => (await call(app, 'ask', args)).text, 0),
    );
    assert.match(last, /safe to (try|send it) again/);
    assert.equal((await call(app, 'ask')).result.resultType, 'input_required');
  },
  async "1,000,000 invalid values outside a tool's arguments"(lab) {
    const app = await lab.start('app');
    const clientInfo = { name: 'c', version: '1', icons: times(1e6, () => 0) };
    const greeting = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo };
    const { value } = await lab.measure(app, () => ask(app, 'initialize', greeting, { era: 'legacy' }));
    assert.match(value.error.message, /more than 10000 values/);
  },
  async 'A batch of 100 large results, never read'(lab) {
    const app = await lab.start('app');
    const params = { name: 'rows', arguments: { count: 3000 } };
    const batch = times(100, (id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params }));
    await lab.measure(app, async () => {
      const response = await post(app, { 'mcp-protocol-version': '2025-03-26' }, batch);
      await until(async () => (await app.ask('closedResponses')) > 0);
      await assert.rejects(finished(response.resume()));
    });
    assert.equal((await call(app, 'quick')).text, 'ok');
  },
  'Clients that do not read, on Fastify': (lab) => leaveUnread(lab, 'fastify'),
  'Clients that do not read, on Express': (lab) => leaveUnread(lab, 'express'),
  async 'A stdio client that does not read'(lab) {
    const program = fileURLToPath(new URL('../support/stdio-app.js', import.meta.url));
    const child = spawn(process.execPath, ['--max-old-space-size=512', program]);
    lab.afterCase(() => child.kill('SIGKILL'));
    const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
    const clientInfo = { name: 'c', version: '1' };
    send({
      id: 0,
      method: 'initialize',
      params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo },
    });
    for (let id = 1; id <= 150; id++) send({ id, method: 'tools/call', params: { name: 'text' } });
    let said = '';
    child.stderr.on('data', (text) => (said += text));
    await until(() => said.includes('16 calls'));
    // It would need a few milliseconds for each further call.
    await sleep(1000);
    assert.doesNotMatch(said, /20 calls/);

    const ids = [];
    for await (const line of createInterface({ input: child.stdout })) {
      const { id, result } = JSON.parse(line);
      if (result && ids.push(id) > 150) break;
    }
    assert.deepEqual(
      ids,
      times(151, (id) => id),
    );
  },
  async 'An error of 20 MB'(lab) {
    const app = await lab.start('app');
    const { value } = await lab.measure(app, () => call(app, 'fail'));
    assert.match(value.text, /^x+…\n\[The error had more than \d+ bytes, and was cut\.\]$/);
    assert.ok(value.result.isError && value.bytes < 10_000);
  },
  async '20 endless streams that need no I/O'(lab) {
    const app = await lab.start('app');
    const { value } = await lab.measure(app, () =>
      Promise.all(times(20, (index) => call(app, index % 2 ? 'objects' : 'nothings'))),
    );
    for (const { text } of value) assert.match(text, /timed out after 500 ms/);
  },
};
