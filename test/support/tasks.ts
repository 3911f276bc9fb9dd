import { defineTool } from 'nestjs-mcp-tools';
import { post, requestOf } from './clients.js';
import { freePort, startProcess } from './processes.js';
import { aborted, deferred, until } from './waiting.js';

export const SECRET = 'the same on every replica of this test';
export const WITH_TASKS = { elicitation: { form: {} }, extensions: { 'io.modelcontextprotocol/tasks': {} } };

/** A 2026 client that declares the tasks extension, and sends each request by hand. */
export function taskClient(url, headers = {}, capabilities = WITH_TASKS) {
  const send = async (method, params) => {
    const request = requestOf('modern', method, params, { capabilities });
    const named = params.taskId === undefined ? {} : { 'mcp-name': params.taskId };
    return (await post(url, request, { headers: { ...named, ...headers } })).message;
  };
  const client = {
    send,
    call: async (name, args = {}) => (await send('tools/call', { name, arguments: args })).result,
    get: async ({ taskId }) => (await send('tasks/get', { taskId })).result,
    when: (task, holds) => until(async () => [await client.get(task)].find((now) => now && holds(now))),
    ended: (task) => client.when(task, ({ status }) => !['working', 'input_required'].includes(status)),
    run: async (name, args) => client.ended(await client.call(name, args)),
  };
  return client;
}

/** A task tool whose runs go on until the test ends them, or their signal aborts. */
export function heldTool(options = {}) {
  const runs = [];
  const tool = defineTool({
    name: 'held',
    task: true,
    inputSchema: { type: 'object' },
    execute: (input, context) => {
      const { promise, resolve, reject } = deferred();
      runs.push({ input, context, finish: resolve, fail: reject });
      return Promise.race([promise, aborted(context.signal)]);
    },
    ...options,
  });
  return { tool, runs, run: (index = 0) => until(() => runs[index]) };
}

/** A Redis on loopback. `start` starts it again, on the same port and with the same files. */
export async function startRedis(...args) {
  const port = await freePort();
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    start: async () => {
      redis.process = startProcess('redis-server', [
        '--port',
        port,
        '--bind',
        '127.0.0.1',
        '--save',
        '',
        ...args,
      ]);
      await redis.process.printed(/Ready to accept/);
    },
  };
  await redis.start();
  return redis;
}
