import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { convertToOpenAITool } from '@langchain/core/utils/function_calling';
import { Agent, run, setTracingDisabled, Usage } from '@openai/agents';
import { AIMessage, createAgent } from 'langchain';
import { defineTool } from 'nestjs-mcp-tools';
import { boot } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';
import { as } from '../support/user-upstream.js';
import { aborted, deferred, failureOf } from '../support/waiting.js';

setTracingDisabled(true);

/** The function that the guide's example for a package exports. */
async function recipeFor(name) {
  const examples = [...readFileSync('docs/agents.md', 'utf8').matchAll(/^```ts\n(.*?)^```/gms)];
  const [, code] = examples.find(([, text]) => text.includes(`from '${name}'`));
  return Object.values(await import(join(folderWith({ 'recipe.ts': code }), 'recipe.ts')))[0];
}

/** Each runs an agent whose model makes one call, and gives what that model was told of the tools and the result. */
const AGENTS = {
  async langchain(tools, name, args, signal) {
    const told = {};
    class Scripted extends BaseChatModel {
      _llmType() {
        return 'scripted';
      }
      bindTools = (given) => ((told.tools = given.map((tool) => convertToOpenAITool(tool).function)), this);
      async _generate(messages) {
        told.output = messages.find(({ type }) => type === 'tool')?.content;
        const calls = told.output === undefined ? [{ id: '1', name, args }] : [];
        return {
          generations: [{ text: '', message: new AIMessage({ content: 'done', tool_calls: calls }) }],
        };
      }
    }
    await createAgent({ model: new Scripted({}), tools }).invoke({ messages: 'Go' }, { signal });
    return told;
  },

  async '@openai/agents'(tools, name, args, signal) {
    const told = {};
    const call = { type: 'function_call', callId: '1', name, arguments: JSON.stringify(args) };
    const done = {
      type: 'message',
      role: 'assistant',
      status: 'completed',
      content: [{ type: 'output_text', text: 'done' }],
    };
    const getResponse = async (request) => {
      told.tools = request.tools;
      told.output = request.input.find(({ type }) => type === 'function_call_result')?.output.text;
      return { usage: new Usage(), output: [told.output === undefined ? call : done] };
    };
    await run(new Agent({ name: 'agent', model: { getResponse }, tools }), 'Go', { signal });
    return told;
  },
};

describe.each(Object.keys(AGENTS))('the recipe for %s', (framework) => {
  async function start() {
    const waiting = deferred();
    const inputSchema = { type: 'object', properties: { $top: { type: 'number' } }, required: ['$top'] };
    const { registry } = await boot({
      tools: [
        defineTool({
          name: 'orders',
          description: 'Lists orders',
          inputSchema,
          execute: (input, { request }) => ({ ...input, user: request.user.id }),
        }),
        defineTool({ name: 'broken', execute: () => Promise.reject(new Error('hunter2')) }),
        defineTool({
          name: 'slow',
          execute: (_input, { signal }) => (waiting.resolve(signal), aborted(signal)),
        }),
        defineTool({ name: 'hidden', execute: () => 1 }),
      ],
      server: { visible: ({ name }) => name !== 'hidden' },
    });
    const tools = (await recipeFor(framework))(await registry.for(as('ann')));
    return { waiting, ask: (...call) => AGENTS[framework](tools, ...call) };
  }

  it("gives a model the caller's tools, and calls one as the caller", async () => {
    const { tools, output } = await (await start()).ask('orders', { top: 3 });
    expect(tools.map(({ name }) => name)).toEqual(['broken', 'orders', 'slow']);
    expect(tools[1]).toMatchObject({ description: 'Lists orders', parameters: { required: ['top'] } });
    expect(JSON.parse(output)).toEqual({ $top: 3, user: 'ann' });
  });

  it('tells the model of a failure, and nothing internal', async () => {
    const { output } = await (await start()).ask('broken', {});
    expect(output).toContain('Tool "broken" failed');
    expect(output).not.toContain('hunter2');
  });

  it("aborts the tool with the agent's run", async () => {
    const { ask, waiting } = await start();
    const controller = new AbortController();
    const ended = failureOf(ask('slow', {}, controller.signal));
    const signal = await waiting.promise;
    controller.abort();
    await ended;
    expect(signal.aborted).toBe(true);
  });
});
