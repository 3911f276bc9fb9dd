import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import fc from 'fast-check';
import { readMcpServers } from 'nestjs-mcp-tools';
import { checkEntry } from '../../lib/client/server-entry.js';
import { capResponse } from '../../lib/client/http/capped-response.js';
import { oversizedResponse } from '../../lib/client/connection/message-limits.js';
import { LineSplitter } from '../../lib/support/byte-streams.js';
import { folderWith } from '../support/cleanup.js';

const LIMIT = 300;
const chunkSizes = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1 });
const textFrom = (...parts) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 60, size: 'max' }).map((all) => all.join(''));

function cut(bytes, sizes) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length)
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  return chunks;
}

describe('the line splitter', () => {
  function split(chunks, limit) {
    const seen = [];
    const splitter = new LineSplitter(limit, {
      line: (text) => seen.push(text),
      discarded: (id) => seen.push({ id }),
    });
    for (const chunk of chunks) splitter.push(chunk);
    splitter.flush();
    return seen;
  }

  it('gives the same for any bytes and any limit, however they are cut', () => {
    const pieces = fc.array(
      fc.oneof(fc.uint8Array(), textFrom('\n', '{"id":7,', '"id":"é"}', 'x'.repeat(40))),
    );
    fc.assert(
      fc.property(pieces, fc.integer({ min: 1, max: 400 }), chunkSizes, (all, limit, sizes) => {
        const bytes = Buffer.concat(all.map((piece) => Buffer.from(piece)));
        const whole = split([bytes], limit);
        expect(split(cut(bytes, sizes), limit)).toEqual(whole);
        const lines = bytes.toString('latin1').match(/[^\n]*\n|[^\n]+/g) ?? [];
        const expected = lines.map((line) => Buffer.from(line.replace('\n', ''), 'latin1'));
        expect(whole).toEqual(
          expected.map((line) => (line.length > limit ? expect.any(Object) : String(line))),
        );
      }),
    );
  });

  it("never gives a part of a discarded line's id, which would be another request's", () => {
    for (let padding = 220; padding < 260; padding++) {
      const line = JSON.stringify({ note: 'x'.repeat(padding), id: 123456, result: 'x'.repeat(LIMIT) });
      expect([123456, undefined]).toContain(split([Buffer.from(line)], LIMIT)[0].id);
    }
  });
});

describe('a response', () => {
  async function read(text, sizes, id, type = 'text/event-stream') {
    const body = ReadableStream.from(cut(Buffer.from(text), sizes));
    const response = new Response(body, { headers: { 'content-type': type } });
    return (await capResponse(response, LIMIT, id, (shown) => shown)).text();
  }
  const messagesIn = (text) => (text.match(/(?<=^data: ).+/gm) ?? []).map((data) => JSON.parse(data));
  const events = fc.array(
    fc.record({
      isLarge: fc.boolean(),
      text: fc.string({ unit: 'grapheme-ascii', maxLength: 8 }),
      end: fc.constantFrom('\n', '\r\n', '\r'),
      before: fc.constantFrom('', ':', ': alive', 'event: message', 'id: 4', 'unknown'),
    }),
  );
  const messageOf = ({ isLarge, text }, id) => ({
    jsonrpc: '2.0',
    id,
    result: { text: isLarge ? 'x'.repeat(LIMIT) : `é${text}` },
  });
  const streamOf = (all, indent) =>
    all
      .map((event, id) => {
        const lines = JSON.stringify(messageOf(event, id), null, indent).split('\n');
        return [event.before, ...lines.map((line) => `data: ${line}`), '', ''].join(event.end);
      })
      .join('');

  it('that calls share loses only its oversized events, with any line ends and however it is cut', () =>
    fc.assert(
      fc.asyncProperty(events, chunkSizes, async (all, sizes) => {
        expect(messagesIn(await read(streamOf(all), sizes))).toEqual(
          all.map((event, id) => (event.isLarge ? oversizedResponse(id) : messageOf(event, id))),
        );
      }),
    ));

  it('of one call ends at its first oversized event, even one of many lines', () =>
    fc.assert(
      fc.asyncProperty(events, chunkSizes, fc.nat(1), async (all, sizes, indent) => {
        const first = all.findIndex(({ isLarge }) => isLarge);
        expect(messagesIn(await read(streamOf(all, indent), sizes, 'mine'))).toEqual(
          first < 0 ? all.map(messageOf) : [...all.slice(0, first).map(messageOf), oversizedResponse('mine')],
        );
      }),
    ));

  it('of any text gives the same however it is cut, and no event over the limit', () => {
    const noise = textFrom(
      '\n',
      '\r',
      '\n\n',
      ':',
      'data',
      'data: ',
      'event: e\n',
      'id:',
      'retry: 0\n',
      '\uFEFF',
      'é',
      '{',
      'x'.repeat(90),
      '{"jsonrpc":"2.0","id":1,"error":{"message":{"toString":1}}}',
    );
    return fc.assert(
      fc.asyncProperty(noise, chunkSizes, fc.constantFrom(undefined, 1), async (text, sizes, id) => {
        const whole = await read(text, [Infinity], id);
        expect(await read(text, sizes, id)).toBe(whole);
        expect(whole).not.toMatch(/^retry: 0$/m);
        for (const event of whole.split('\n\n'))
          expect((event.match(/(?<=^data: ).*/gm) ?? []).join('').length).toBeLessThanOrEqual(LIMIT);
      }),
      { numRuns: 200 },
    );
  });

  it.each(['data: x\n:\n', 'data\n', 'x'])(
    'stops the download of an event that repeats %j for ever',
    async (part) => {
      const body = new ReadableStream({ pull: (controller) => controller.enqueue(Buffer.from(part)) });
      const response = new Response(body, { headers: { 'content-type': 'text/event-stream' } });
      expect(messagesIn(await (await capResponse(response, LIMIT, 1, String)).text())).toEqual([
        oversizedResponse(1),
      ]);
    },
  );

  it('in JSON is passed whole, or replaced if it is over the limit', () =>
    fc.assert(
      fc.asyncProperty(
        fc.string({ unit: 'grapheme', maxLength: 150, size: 'max' }),
        chunkSizes,
        async (value, sizes) => {
          const text = JSON.stringify(value);
          expect(await read(text, sizes, 1, 'application/json')).toBe(
            Buffer.byteLength(text) > LIMIT ? JSON.stringify(oversizedResponse(1)) : text,
          );
        },
      ),
    ));
});

describe('a config file', () => {
  let file;
  beforeEach(() => void (file = join(folderWith(), 'mcp.json')));
  // Random entries draw warnings.
  beforeAll(() => void jest.spyOn(console, 'error').mockImplementation(() => {}));
  afterAll(() => void jest.restoreAllMocks());
  const read = (content) => (writeFileSync(file, content), readMcpServers(file));
  const withEntry = (entry) => JSON.stringify({ mcpServers: { shop: entry } });

  function expectEntriesOrExplanation(content) {
    let servers;
    try {
      servers = read(content);
    } catch (error) {
      expect(error.message).toContain(`${file}: `);
      expect(error.message).not.toMatch(/Cannot (read|convert)|is not (a function|iterable)|call stack/);
      return;
    }
    for (const [name, entry] of Object.entries(servers)) checkEntry(name, entry);
  }

  it('of any bytes or shape gives valid entries, or an error that explains', () => {
    const variables = textFrom('${', '}', 'env:', 'PATH', 'UNSET', ':-', '$', 'userHome', '__proto__');
    const value = fc.oneof(
      fc.jsonValue({ maxDepth: 2 }),
      variables,
      fc.constantFrom({ toString: 1 }, 'http://localhost'),
    );
    const keys = fc.constantFrom(
      ...'command url args env cwd headers type transport disabled enabled include timeoutMs __proto__'.split(
        ' ',
      ),
    );
    const entry = fc.tuple(
      fc.constantFrom({}, { command: 'x' }, { url: 'http://localhost' }),
      fc.dictionary(keys, value, { maxKeys: 3 }),
    );
    const valid = withEntry({ command: 'x', args: ['${PATH}'] });
    const damaged = fc
      .tuple(fc.nat(valid.length), fc.string())
      .map(([at, text]) => valid.slice(0, at) + text + valid.slice(at + 1));
    const content = fc.oneof(fc.uint8Array(), fc.json(), damaged, {
      weight: 4,
      arbitrary: entry.map(([base, more]) => withEntry({ ...base, ...more })),
    });
    fc.assert(fc.property(content, expectEntriesOrExplanation), { numRuns: 700 });
  });

  it('keeps text without variables as it is, in each encoding', () => {
    const texts = fc.array(fc.string({ unit: 'grapheme' }).filter((text) => !/\$\{|\0/.test(text)));
    fc.assert(
      fc.property(
        texts,
        fc.constantFrom('utf8', 'utf16le'),
        fc.constantFrom('', '\uFEFF'),
        (args, encoding, mark) => {
          const bytes = Buffer.from(mark + withEntry({ command: 'x', args }), encoding);
          if (encoding === 'utf16le' && !mark)
            expect(() => read(bytes)).toThrow(/broken JSON|Save it as UTF-8/);
          else expect(read(bytes).shop.args).toEqual(args);
        },
      ),
    );
  });

  it.each(['${', '${A:-', '${A:-${B}', '}${', '['])('is read at once if it repeats %j', (part) => {
    expectEntriesOrExplanation(withEntry({ command: part.repeat(20_000) }));
    expectEntriesOrExplanation(withEntry({ command: `${part.repeat(20_000)}}` }));
    expectEntriesOrExplanation(part.repeat(20_000));
  });

  it('does not set the limits, whose names another host may use', () => {
    const limits = { maxConcurrent: 1, maxPendingBytes: 1, maxListBytes: 1 };
    expect(read(withEntry({ command: 'x', ...limits }))).toEqual({ shop: { command: 'x' } });
  });
});
