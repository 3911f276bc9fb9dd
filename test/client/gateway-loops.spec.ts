import { defineTool } from 'nestjs-mcp-tools';
import { serve } from '../support/app.js';
import { connect, ERAS, textOf } from '../support/clients.js';
import { roundRobin } from '../support/proxy.js';
import { until } from '../support/waiting.js';

const VIA = 'nestjs-mcp-tools/via';

const appWith = (name, options) => serve({ tools: [defineTool({ name, execute: () => name })], ...options });
const namesOf = ({ registry }) => registry.list().map(({ name }) => name);
const warningsOf = ({ log }) => log.lines.filter((line) => line.includes('leads back'));
const callOn = async ({ url }, name) => textOf(await (await connect('modern', url)).call(name));

/** Lists often enough for a loop to have grown, whatever the notices do. */
async function relist(...apps) {
  for (let round = 0; round < 4; round++)
    for (const { connections } of apps)
      for (const name of Object.keys(connections.status())) await connections.refresh(name);
}

describe.each(ERAS)('in the %s era', (protocol) => {
  const exposed = (url, more) => ({ url, protocol, expose: true, ...more });

  it.each([undefined, ''])('a gateway notices that it lists itself, with the prefix %p', async (prefix) => {
    const real = await appWith('far');
    const app = await appWith('near', { mcpServers: { real: exposed(real.url, { prefix: '' }) } });
    // This name comes before "real", so its tools would win.
    await app.connections.add('loop', exposed(app.url, { prefix }));
    await relist(app);
    expect(namesOf(app)).toEqual(['far', 'near']);
    expect(warningsOf(app)).toEqual([expect.stringContaining('MCP server "loop"')]);
    expect(await callOn(app, 'far')).toBe('far');
  });

  it.each([
    [undefined, ['a', 'other__b'], ['b', 'other__a']],
    ['', ['a', 'b'], ['a', 'b']],
  ])(
    "two gateways that list each other keep each other's own tools, with the prefix %p",
    async (prefix, ofA, ofB) => {
      const [a, b] = [await appWith('a'), await appWith('b')];
      await a.connections.add('other', exposed(b.url, { prefix }));
      await b.connections.add('other', exposed(a.url, { prefix }));
      await relist(a, b);
      expect([namesOf(a), namesOf(b)]).toEqual([ofA, ofB]);
      expect([...warningsOf(a), ...warningsOf(b)].length).toBeGreaterThan(0);
      expect(await callOn(a, ofA[1])).toBe('b');
    },
  );

  it('a replica knows the tools of another replica as its own', async () => {
    const replicas = [await appWith('t'), await appWith('t'), await appWith('t')];
    const targets = [replicas[0].url];
    const url = await roundRobin(targets);
    for (const { connections } of replicas) await connections.add('self', exposed(url));
    targets.push(replicas[1].url);
    await relist(...replicas);
    expect(replicas.map(namesOf)).toEqual([['t'], ['t'], ['t']]);
    // Nest has one logger for a process, so the last app's has the warnings of all.
    expect(replicas.flatMap(warningsOf)).toHaveLength(3);
  });

  it('a chain and a diamond keep all their tools, though their apps and entries have the same names', async () => {
    const origin = await appWith('t');
    const middle = await serve({ mcpServers: { up: exposed(origin.url) } });
    const chain = await serve({ mcpServers: { up: exposed(middle.url) } });
    const diamond = await serve({ mcpServers: { up: exposed(origin.url), side: exposed(chain.url) } });
    expect(namesOf(diamond)).toEqual(['side__up__up__t', 'up__t']);
    expect(await callOn(diamond, 'side__up__up__t')).toBe('t');
    expect([middle, chain, diamond].flatMap(warningsOf)).toEqual([]);
  });

  it('a call does not go round while the lists are stale', async () => {
    const real = await appWith('t');
    const targets = [real.url];
    const app = await serve({ mcpServers: { far: exposed(await roundRobin(targets), { prefix: '' }) } });
    const client = await connect('modern', app.url);
    targets[0] = app.url;
    expect(textOf(await client.call('t'))).toContain('it leads back to this gateway');
    await until(() => warningsOf(app).length === 1);
  });
});

it('lets an app use its own endpoint if it does not expose it', async () => {
  const real = await appWith('far');
  const app = await appWith('t', { mcpServers: { real: { url: real.url, expose: true } } });
  await app.connections.add('self', { url: app.url });
  expect(textOf(await app.registry.call('self__real__far'))).toBe('far');
});

it('shows clients a short hash that has no part of a query, and that stateSecret keys', async () => {
  const real = await appWith('t');
  const metaOf = async ({ url }) => (await (await connect('modern', url)).listTools()).tools[0]._meta;
  const gateway = (query, server) =>
    serve({ server, mcpServers: { far: { url: real.url + query, expose: true } } });
  const meta = await metaOf(await gateway('?key=one'));
  expect(meta).toEqual({ [VIA]: [expect.stringMatching(/^[\w-]{16}$/)] });
  expect(await metaOf(await gateway('?key=two'))).toEqual(meta);
  expect(await metaOf(await gateway('?key=one', { stateSecret: 's'.repeat(32) }))).not.toEqual(meta);
  expect(await metaOf(real)).toBeUndefined();
});
