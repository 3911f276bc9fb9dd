// Heavy use within reason, which the default limits must let through.
import assert from 'node:assert/strict';
import { defineTool, ToolRegistry } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { ask, call, inBatches, startSession, times, until } from '../support/client.js';
import { countNotices, openListener } from '../support/listeners.js';
import { gateTool, serveApp } from '../support/programs.js';

const inputSchema = z.object({ id: z.string().describe('The id of a record'), limit: z.number().optional() });
const toolNamed = (name) =>
  defineTool({ name, description: `Reads ${name}`, inputSchema, execute: () => 'ok' });

export const programs = {
  gate() {
    const { tool, commands } = gateTool('wait');
    return serveApp({ tools: [tool] }, { commands: () => commands });
  },
  tools({ count, hides }) {
    const visible = async ({ name }) => !name.endsWith('0');
    return serveApp(
      { tools: times(count, (index) => toolNamed(`tool${index}`)), server: hides ? { visible } : {} },
      { commands: (app) => ({ register: (name) => void app.get(ToolRegistry).register(toolNamed(name)) }) },
    );
  },
};

async function listTools(lab, count, hides) {
  const app = await lab.start('tools', { count, hides });
  return lab.measure(app, async () => {
    for (const era of ['legacy', 'modern']) {
      const { result } = await ask(app, 'tools/list', {}, { era });
      assert.equal(result.tools.length, hides ? count * 0.9 : count);
    }
  });
}

async function tellListeners(lab, count) {
  const app = await lab.start('tools', { count: 1 });
  return lab.measure(app, async () => {
    const sessionOrNone = (index) => (index % 2 ? startSession(app) : undefined);
    const counters = await inBatches(count, async (index) =>
      countNotices(await openListener(app, await sessionOrNone(index))),
    );
    await app.ask('register', 'another');
    await until(() => counters.every(({ changes }) => changes === 1));
  });
}

export const cases = {
  async '1,000 calls at once'(lab) {
    const app = await lab.start('gate');
    const { value: answers } = await lab.measure(app, async () => {
      const calls = [];
      while (calls.length < 1000) {
        calls.push(...times(10, () => call(app, 'wait')));
        await until(async () => (await app.ask('count')) === calls.length);
      }
      await app.ask('release');
      return Promise.all(calls);
    });
    assert.deepEqual(new Set(answers.map(({ text }) => text)), new Set(['done']));
  },
  'A list of 10,000 tools': (lab) => listTools(lab, 10_000),
  'A list of 10,000 tools, some of them hidden': (lab) => listTools(lab, 10_000, true),
  '10,000 streams, and a notice to each': (lab) => tellListeners(lab, 10_000),
};

export const growth = {
  '1,000 listed tools': (lab, scale) => listTools(lab, 1000 * scale),
  '1,000 listeners': (lab, scale) => tellListeners(lab, 1000 * scale),
};
