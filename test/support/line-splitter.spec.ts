import fc from 'fast-check';
import { LineSplitter } from '../../lib/support/byte-streams.js';

it('gives the same lines however the bytes are cut, and the id of each one over the limit', () => {
  const messages = fc.array(
    fc.record({ idFirst: fc.boolean(), text: fc.string({ unit: 'grapheme', maxLength: 150, size: 'max' }) }),
  );
  fc.assert(
    fc.property(messages, fc.integer({ min: 1, max: 500 }), (all, chunkSize) => {
      const lines = all.map(({ idFirst, text }, id) =>
        JSON.stringify(idFirst ? { id, result: { text } } : { result: { text }, id }),
      );
      const bytes = Buffer.from(lines.join('\n'));
      const seen = [];
      const splitter = new LineSplitter(300, {
        line: (text) => seen.push(text),
        discarded: (id) => seen.push(id),
      });
      for (let at = 0; at < bytes.length; at += chunkSize) splitter.push(bytes.subarray(at, at + chunkSize));
      splitter.flush();
      expect(seen).toEqual(lines.map((line, id) => (Buffer.byteLength(line) > 300 ? id : line)));
    }),
  );
});
