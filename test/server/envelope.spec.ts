import {
  classifyInboundRequest,
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  PROTOCOL_VERSION_META_KEY,
} from '@modelcontextprotocol/server';
import fc from 'fast-check';
import { isValidEnvelope } from '../../lib/server/http/direct/regular-request.js';

const VERSION = '2026-07-28';
const odd = fc.constantFrom(null, 1, true, 'text', [], [{}], { a: 1 }, { a: {} }, { a: [] });
const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 8 }, odd);
const some = (fields) => mostly(fc.record(fields, { requiredKeys: [] }));
const [empty, text] = [mostly(fc.constant({})), mostly(fc.constant('https://a.example/'))];

const envelopes = fc.record(
  {
    [PROTOCOL_VERSION_META_KEY]: mostly(fc.constant(VERSION)),
    [CLIENT_CAPABILITIES_META_KEY]: some({
      experimental: some({ x: empty }),
      extensions: some({ x: empty }),
      sampling: some({ context: empty, tools: empty }),
      elicitation: some({ form: some({ applyDefaults: mostly(fc.boolean()) }), url: empty }),
      roots: some({ listChanged: mostly(fc.boolean()) }),
      tasks: empty,
      other: odd,
    }),
    [CLIENT_INFO_META_KEY]: mostly(
      fc.record(
        {
          name: text,
          version: text,
          title: text,
          description: text,
          websiteUrl: text,
          icons: mostly(fc.array(some({ src: text, theme: mostly(fc.constant('dark')) }), { maxLength: 1 })),
        },
        { requiredKeys: ['name', 'version'] },
      ),
    ),
  },
  { requiredKeys: [PROTOCOL_VERSION_META_KEY, CLIENT_CAPABILITIES_META_KEY] },
);

it('takes a 2026 envelope on the direct path only if the SDK would take it', () => {
  const samples = fc
    .sample(envelopes, { seed: 27, numRuns: 5000 })
    .map((one) => JSON.parse(JSON.stringify(one)));
  const taken = samples.filter(isValidEnvelope);
  const refusedBySdk = taken.filter((_meta) => {
    const body = { jsonrpc: '2.0', id: 0, method: 'tools/list', params: { _meta } };
    return (
      classifyInboundRequest({ httpMethod: 'POST', protocolVersionHeader: VERSION, body }).kind !== 'modern'
    );
  });
  expect(refusedBySdk).toEqual([]);
  expect(taken.length).toBeGreaterThan(500);
  expect(samples.length - taken.length).toBeGreaterThan(500);
});
