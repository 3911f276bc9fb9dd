// Heavy use within reason, which the default limits must let through.
import assert from 'node:assert/strict';
import { defineTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { call, times, until } from '../support/client.js';
import { serveApp } from '../support/programs.js';

export const programs = {
  gate() {
    const waiting = [];
    const execute = () => new Promise((resolve) => waiting.push(resolve));
    const commands = () => ({
      count: () => waiting.length,
      release: () => waiting.splice(0).forEach((resolve) => resolve('done')),
    });
    return serveApp(
      { tools: [defineTool({ name: 'wait', inputSchema: z.object({}), execute })] },
      { commands },
    );
  },
};

export const cases = {
  async '1,000 calls at once'(lab) {
    const app = await lab.start('gate');
    const { value: answers } = await lab.measure(app, async () => {
      const calls = [];
      while (calls.length < 1000) {
        calls.push(...times(50, () => call(app, 'wait')));
        await until(async () => (await app.ask('count')) === calls.length);
      }
      await app.ask('release');
      return Promise.all(calls);
    });
    assert.deepEqual(new Set(answers.map(({ text }) => text)), new Set(['done']));
  },
};
