// Remote servers whose schemas are many, or costly to compile or to check.
import assert from 'node:assert/strict';
import { McpConnections, ToolRegistry } from 'nestjs-mcp-tools';
import { call, times, until } from '../support/client.js';
import { serveApp, serveRemote } from '../support/programs.js';

const BACKTRACKING = '^(\\w+\\s?)+$';
const ALMOST_WORDS = `${'w'.repeat(60)}?`;

const taking = (value, more) => ({
  type: 'object',
  properties: { value, count: { type: 'integer' } },
  ...more,
});
const definitions = (count, make) => ({
  $defs: Object.fromEntries(times(count, (index) => [`d${index}`, make(index)])),
});
const to = (index) => ({ $ref: `#/$defs/d${index}` });

/** For each case, a remote's schema and a value for it. */
const COSTLY = {
  'backtracking pattern': () => [taking({ type: 'string', pattern: BACKTRACKING }), ALMOST_WORDS],
  'backtracking patternProperties': () => [
    taking({ patternProperties: { [BACKTRACKING]: { type: 'number' } } }),
    { [ALMOST_WORDS]: 1 },
  ],
  'backtracking propertyNames': () => [
    taking({ propertyNames: { pattern: BACKTRACKING } }),
    { [ALMOST_WORDS]: 1 },
  ],
  'pattern that is slow to compile': () => {
    const words = times(100, (index) => String.fromCharCode(0x4e00 + index * 3, 0x4e01 + index * 5));
    return [taking({ pattern: `(?:${words.join('|')})`.repeat(6) }), words[0].repeat(6)];
  },
  'uniqueItems on 10,000 objects': () => [taking({ uniqueItems: true }), times(10_000, (id) => ({ id }))],
  'references that double 50 times': () => [
    taking(
      to(0),
      definitions(51, (index) =>
        index < 50 ? { allOf: [to(index + 1), to(index + 1)] } : { type: 'string' },
      ),
    ),
    'text',
  ],
  'references in a circle': () => [
    taking(
      to(0),
      definitions(2, (index) => ({ allOf: [to(1 - index)] })),
    ),
    'text',
  ],
  'schema of 5,000 fields': () => [
    taking({ properties: Object.fromEntries(times(5000, (index) => [`f${index}`, { minLength: index }])) }),
    {},
  ],
};

const ordinaryTool = (index) => ({
  name: `tool_${index}`,
  description: `Finds the records of table ${index}.`,
  inputSchema: taking({ type: 'string', pattern: '^\\w+$' }, { required: ['value'] }),
  outputSchema: { type: 'object', properties: { [`total${index}`]: { type: 'number' } } },
});

const echo = ({ params }) => ({
  content: [{ type: 'text', text: 'ok' }],
  structuredContent: params.arguments,
});

export const programs = {
  costly(name) {
    const [schema] = COSTLY[name]();
    return serveRemote(
      [
        { name: 'input', inputSchema: schema },
        { name: 'output', inputSchema: { type: 'object' }, outputSchema: schema },
      ],
      echo,
    );
  },
  ordinary: (count) => serveRemote(times(count, ordinaryTool), echo),
  gateway(mcpServers) {
    const commands = (app) => ({
      connect: async (servers) => {
        await Promise.all(Object.entries(servers).map((server) => app.get(McpConnections).add(...server)));
      },
      count: () => app.get(ToolRegistry).list().length,
    });
    return serveApp({ mcpServers }, { commands });
  },
};

const entriesFor = ({ url }, count = 1) =>
  Object.fromEntries(times(count, (index) => [`r${index}`, { url, protocol: 'legacy', expose: true }]));

/** `add` and the boot stop waiting after `connectTimeoutMs`, so on a slow machine the tools arrive later. */
const toolsArrive = (app, count) => until(async () => (await app.ask('count')) >= count, 100);

async function connect(lab, remotes, tools) {
  const [remote, app] = await Promise.all([lab.start('ordinary', tools), lab.start('gateway', {})]);
  await lab.measure(app, async () => {
    await app.ask('connect', entriesFor(remote, remotes));
    await toolsArrive(app, remotes * tools);
  });
  assert.equal(await app.ask('count'), remotes * tools);
  assert.equal((await call(app, 'r0__tool_7', { value: 'word' })).text, 'ok');
  assert.match((await call(app, 'r0__tool_7', { value: '?' })).text, /value: must match pattern/);
}

const costlyCase = (name) => async (lab) => {
  const app = await lab.start('gateway', entriesFor(await lab.start('costly', name)));
  const [, value] = COSTLY[name]();
  const { value: answers } = await lab.measure(app, async () => [
    await call(app, 'r0__input', { value }),
    await call(app, 'r0__output', { value }),
  ]);
  assert.deepEqual(
    answers.map(({ text }) => text),
    ['ok', 'ok'],
  );
};

export const cases = {
  ...Object.fromEntries(Object.keys(COSTLY).map((name) => [`A remote's ${name}`, costlyCase(name)])),
  async "100 calls at once to a remote's backtracking pattern"(lab) {
    const app = await lab.start('gateway', entriesFor(await lab.start('costly', 'backtracking pattern')));
    const { value } = await lab.measure(app, () =>
      Promise.all(times(100, () => call(app, 'r0__input', { value: ALMOST_WORDS }))),
    );
    assert.deepEqual(new Set(value.map(({ text }) => text)), new Set(['ok']));
    assert.equal(app.log.match(/left to the server/g).length, 1);
  },
  'A remote with 1,000 tools': (lab) => connect(lab, 1, 1000),
  'A remote with 10,000 tools': (lab) => connect(lab, 1, 10_000),
  '50 remotes of 100 tools': (lab) => connect(lab, 50, 100),
  async 'A boot with a remote of 10,000 tools'(lab) {
    const app = await lab.start('gateway', entriesFor(await lab.start('ordinary', 10_000)));
    await toolsArrive(app, 10_000);
    const { value } = await lab.measure(app, () => call(app, 'r0__tool_9999', { value: 'word' }));
    assert.equal(value.text, 'ok');
  },
};

export const growth = {
  'A remote with 1,000 tools': (lab, scale) => connect(lab, 1, 1000 * scale),
  '5 remotes of 100 tools': (lab, scale) => connect(lab, 5 * scale, 100),
};
