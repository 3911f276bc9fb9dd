import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { afterTest } from '../support/cleanup.js';
import { requestOf } from '../support/clients.js';
import { fixture, startNode, typescript } from '../support/processes.js';

const hello = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } };

it('keeps its memory flat when 10,000 clients connect and vanish', async () => {
  const [url] = await startNode(typescript(fixture('replica.ts'))).printed(/http:\S+/);
  const agent = new Agent({ keepAlive: true });
  afterTest(() => agent.destroy());
  const open = async (method, { body, headers }, options) => {
    const sent = request(url, {
      method,
      headers: { 'content-type': 'application/json', ...headers },
      ...options,
    });
    const [response] = await once(sent.end(body && JSON.stringify(body)), 'response');
    expect(response.statusCode).toBe(200);
    return response;
  };
  const visit = async (index) => {
    if (index % 2)
      return (
        await open(
          'POST',
          requestOf('modern', 'subscriptions/listen', { notifications: { toolsListChanged: true } }),
          { agent: false },
        )
      ).destroy();
    const { headers } = (await open('POST', requestOf('legacy', 'initialize', hello), { agent })).resume();
    (
      await open('GET', { headers: { 'mcp-session-id': headers['mcp-session-id'] } }, { agent: false })
    ).destroy();
  };
  const heapAfter = async (clients) => {
    for (let done = 0; done < clients; done += 50)
      await Promise.all(Array.from({ length: 50 }, (_, index) => visit(index)));
    return (await fetch(new URL('/heap', url))).json();
  };

  const before = await heapAfter(1000);
  expect((await heapAfter(10_000)) - before).toBeLessThan(2e6);
}, 120_000);
