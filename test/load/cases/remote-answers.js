// Remote servers whose answers are costly to take in.
import assert from 'node:assert/strict';
import { call, times, until } from '../support/client.js';
import { serveApp, serveRemote } from '../support/programs.js';

const tools = ['blocks', 'questions', 'half', 'large'].map((name) => ({
  name,
  inputSchema: { type: 'object' },
}));
const MEGABYTES = Buffer.alloc(4e6, 'x');

export const programs = {
  async remote() {
    let halves = 0;
    const answers = {
      blocks: ({ params }) => ({ content: times(params.arguments.count, () => ({})) }),
      questions({ id }, response) {
        const requestedSchema = {
          type: 'object',
          properties: { a: { type: 'string', enum: times(1e6, () => 0) } },
        };
        const question = { id: 'q', method: 'elicitation/create', params: { message: '?', requestedSchema } };
        response.writeHead(200, { 'content-type': 'text/event-stream' });
        for (const message of [question, { id, result: { content: [{ type: 'text', text: 'asked' }] } }])
          response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
        response.end();
      },
      half(_message, response) {
        const isStream = halves++ % 2 === 0;
        response.writeHead(200, { 'content-type': isStream ? 'text/event-stream' : 'application/json' });
        response.write(isStream ? 'data: "' : '"');
        response.write(MEGABYTES);
      },
      large: () => ({ content: [{ type: 'text', text: 'x'.repeat(500_000) }] }),
    };
    const served = await serveRemote(tools, (message, response) =>
      answers[message.params.name](message, response),
    );
    return { ...served, commands: { halves: () => halves } };
  },
  gateway: (url) =>
    serveApp({ mcpServers: { far: { url, protocol: 'legacy', expose: true, prefix: '', timeoutMs: 8000 } } }),
};

async function start(lab) {
  const remote = await lab.start('remote');
  return { remote, app: await lab.start('gateway', remote.url) };
}

export const cases = {
  async "1,000,000 invalid blocks in a remote's result"(lab) {
    const { app } = await start(lab);
    await lab.measure(app, async () => {
      assert.match((await call(app, 'blocks', { count: 1e6 })).text, /more than \d+ bytes/);
      assert.equal((await call(app, 'blocks', { count: 10_000 })).result.content.length, 10_000);
    });
  },
  async "1,000,000 invalid values in a remote's question"(lab) {
    const { app } = await start(lab);
    assert.equal((await lab.measure(app, () => call(app, 'questions'))).value.text, 'asked');
  },
  async '200 large responses from a remote, never finished'(lab) {
    const { remote, app } = await start(lab);
    const calls = [];
    const { bytes } = await lab.measure(app, async () => {
      while (calls.length < 200) {
        calls.push(...times(5, () => call(app, 'half')));
        await until(async () => (await remote.ask('halves')) === calls.length);
      }
    });
    assert.ok(bytes < 200e6, `${bytes} bytes are held`);
    for (const { text } of await Promise.all(calls)) assert.match(text, /timed out/);
    for (const { text } of await Promise.all(times(40, () => call(app, 'large'))))
      assert.equal(text.length, 500_000);
  },
};
