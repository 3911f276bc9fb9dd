import { brotliCompressSync, gzipSync } from 'node:zlib';
import { jest } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { fixture, startNode, typescript } from '../support/processes.js';
import { bootWithRemote, scriptedRemote } from '../support/remotes.js';
import { failureOf } from '../support/waiting.js';

const resultOf = (text) => ({ content: [{ type: 'text', text }] });
const answerTo = (id, text) => JSON.stringify({ jsonrpc: '2.0', id, result: resultOf(text) });

/** Answers a call with its length, as most servers do, and with the request's headers as its text. */
function echoHeaders(_params, response, { id }) {
  response
    .setHeader('content-type', 'application/json')
    .end(answerTo(id, JSON.stringify(response.req.headers)));
}

const headersOfCall = async (registry) => JSON.parse((await registry.call('far__t')).content[0].text);

describe('a call to an HTTP server', () => {
  it('goes without fetch, and with the headers that servers expect of it', async () => {
    const headers = { 'x-team': 'a', host: 'other.example' };
    const { registry, remote } = await bootWithRemote({ 'tools/call': echoHeaders }, { headers });
    const sent = await headersOfCall(registry);
    expect(sent).toMatchObject({ 'user-agent': 'node', 'x-team': 'a', host: new URL(remote.url).host });
    expect(sent).not.toHaveProperty('sec-fetch-mode');
  });

  it('goes through a fetch that the app has put in place', async () => {
    const { registry } = await bootWithRemote({ 'tools/call': echoHeaders });
    const original = fetch;
    const replaced = jest.spyOn(globalThis, 'fetch').mockImplementation((url, init) => {
      init.headers.set('x-replaced', 'yes');
      return original(url, init);
    });
    afterTest(() => replaced.mockRestore());
    expect(await headersOfCall(registry)).toMatchObject({ 'x-replaced': 'yes' });
  });

  it('goes through a fetch that was put in place before the package was imported', async () => {
    const remote = await scriptedRemote({ 'tools/call': echoHeaders });
    const app = startNode([
      '--input-type=commonjs',
      '--eval',
      `const original = fetch;
      globalThis.fetch = (url, init) => (init.headers.set('x-replaced', 'yes'), original(url, init));
      const { McpToolsModule, ToolRegistry } = require('./dist/cjs/index.js');
      const imports = [McpToolsModule.forRoot({ basePackages: false, mcpServers: { far: { url: '${remote.url}' } } })];
      require('@nestjs/core')
        .NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false })
        .then((app) => app.get(ToolRegistry).call('far__t'))
        .then(({ content }) => console.log('sent: ' + content[0].text));`,
    ]);
    const [, sent] = await app.printed(/sent: (.*)\n/);
    expect(JSON.parse(sent)).toMatchObject({ 'x-replaced': 'yes' });
  });

  it("leaves Node's dispatcher in place, and follows the proxy that the app sets", async () => {
    const remote = await scriptedRemote();
    const app = startNode([...typescript(fixture('proxied-app.ts')), remote.url]);
    const [, report] = await app.printed(/report: (.*)\n/);
    expect(JSON.parse(report)).toEqual({ keptDispatcher: true, text: 't', proxiedCalls: 1 });
  });

  it.each([
    ['application/json', true],
    ['application/json; charset=utf-8', true],
    ['application/json;', true],
    ['Application/JSON ; charset="utf-8"', true],
    ['application/json-seq', false],
  ])('reads an answer of the type %s as it does through fetch', async (type, isRead) => {
    const { registry } = await bootWithRemote({
      'tools/call': (_params, response, { id }) =>
        void response.setHeader('content-type', type).end(answerTo(id, 'é')),
    });
    const outcome = () => registry.call('far__t').catch(({ code }) => code);
    const quick = await outcome();
    const { fetch } = globalThis;
    const replaced = (globalThis.fetch = jest.fn(fetch));
    afterTest(() => (globalThis.fetch = fetch));
    expect(await outcome()).toEqual(quick);
    expect(replaced).toHaveBeenCalled();
    expect(quick).toEqual(isRead ? resultOf('é') : expect.any(String));
  });

  describe.each([
    ['gzip', gzipSync],
    ['br', brotliCompressSync],
  ])('whose answer is compressed with %s', (encoding, compress) => {
    const compressed = (type, bodyFor) => ({
      'tools/call': (_params, response, { id }) =>
        void response
          .setHeader('content-type', type)
          .setHeader('content-encoding', encoding)
          .end(bodyFor(id)),
    });

    it.each([
      ['application/json', (json) => json],
      ['text/event-stream', (json) => `data: ${json}\n\n`],
    ])('is read as %s', async (type, frame) => {
      const { registry } = await bootWithRemote(compressed(type, (id) => compress(frame(answerTo(id, 'é')))));
      expect(await registry.call('far__t')).toEqual(resultOf('é'));
    });

    it('is held to the size limit once it is unpacked', async () => {
      const bodyFor = (id) => compress(answerTo(id, 'x'.repeat(200_000)));
      const { registry } = await bootWithRemote(compressed('application/json', bodyFor), {
        maxResultBytes: 1000,
      });
      expect(await failureOf(registry.call('far__t'))).toMatchObject({ code: 'RESULT_TOO_LARGE' });
    });

    it('fails when it cannot be unpacked', async () => {
      const { registry } = await bootWithRemote(
        compressed('application/json', (id) => answerTo(id, 'plain')),
      );
      expect((await failureOf(registry.call('far__t'))).message).toContain('of server "far" failed');
    });
  });
});
