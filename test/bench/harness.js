import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Pool } from 'undici';
import { freePort } from '../support/free-port.js';
import { newClient } from '../support/oauth-by-hand.js';
import { CLIENT_INFO, ENVELOPE } from './servers/workload.js';

export const ROUNDS = Number(process.env.ROUNDS ?? 31);
export const TURN_MS = Number(process.env.TURN_MS ?? 300);
const WARM_UP_MS = 12_000;
const CONNECTIONS = 16;
/** Otherwise V8 throws compiled code away while a contender waits for its turn. */
const STAY_WARM = ['--no-memory-reducer', '--no-flush-bytecode'];

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Runs a file beside this one, and gives the process with its first message. */
export async function start(file, args, env) {
  const child = fork(new URL(file, import.meta.url), args.map(String), {
    execArgv: ['--expose-gc', '--no-warnings', ...STAY_WARM, ...(process.env.PROFILE ? ['--cpu-prof'] : [])],
    env: { ...process.env, ...env },
  });
  const ended = once(child, 'exit').then(([code]) => Promise.reject(new Error(`${file} ended with ${code}`)));
  const next = async () => (await Promise.race([once(child, 'message'), ended]))[0];
  return {
    first: await next(),
    ask: (message) => (child.send(message), next()),
    stop: () => (child.connected && child.disconnect(), ended.catch(() => {})),
  };
}

/** A contender's server, and a client of one era for it. Every answer is checked. */
export async function contender({
  name,
  platform,
  era,
  tools = 10,
  env,
  token,
  signsIn,
  prefix = '',
  reports,
}) {
  const server = await start('./servers/main.js', [name, platform, tools], {
    ...env,
    PORT: await freePort(),
  });
  const { origin } = new URL(server.first);
  if (signsIn) token = (await (await newClient(origin)).signIn()).access_token;
  const pool = new Pool(origin, { connections: CONNECTIONS });
  const shared = {
    'content-type': 'application/json',
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': era === 'modern' ? '2026-07-28' : '2025-11-25',
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const _meta = reports ? { ...ENVELOPE, progressToken: 1 } : ENVELOPE;
  let ids = 0;

  const post = async (body, headers, signal, path = '/mcp') => {
    const response = await pool.request({
      path,
      method: 'POST',
      headers: { ...shared, ...headers },
      body: JSON.stringify(body),
      signal,
    });
    if (response.headers['mcp-session-id']) shared['mcp-session-id'] = response.headers['mcp-session-id'];
    const text = await response.body.text();
    if (reports && !text.includes('notifications/progress')) throw new Error(`${name} reported no progress`);
    return text && JSON.parse(text.startsWith('{') ? text : text.slice(text.lastIndexOf('data: {') + 6));
  };
  const request = async (method, params, signal) => {
    const modern = era === 'modern';
    const headers = modern && { 'mcp-method': method, ...(params.name && { 'mcp-name': params.name }) };
    const id = ++ids;
    const answer = await post(
      { jsonrpc: '2.0', id, method, params: modern ? { ...params, _meta } : params },
      headers,
      signal,
    );
    if (answer.id !== id || !answer.result) throw new Error(`${name} answered ${JSON.stringify(answer)}`);
    return answer.result;
  };
  if (era === 'legacy') {
    await request('initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: CLIENT_INFO });
    await post({ jsonrpc: '2.0', method: 'notifications/initialized' });
  }

  return {
    request,
    usage: (collect = false) => server.ask(collect),
    stop: () => pool.destroy().then(server.stop),
    async call() {
      const input = { a: ++ids, b: 1 };
      const answer = await (!era
        ? post(input)
        : request('tools/call', { name: `${prefix}add${ids % tools}`, arguments: input }));
      // A plain service answers as the plain route does, and an `openapi` entry gives that as data.
      const { content } = answer.structuredContent?.content ? answer.structuredContent : answer;
      if (content[0].text !== String(input.a + 1)) throw new Error(`${name} gave a wrong sum`);
    },
    async callRoute() {
      const [a, body] = [++ids, { b: 1, c: 2, d: 3 }];
      const { sum } = await (era
        ? (await request('tools/call', { name: `add${a % 10}`, arguments: { a, ...body } })).structuredContent
        : post(body, {}, undefined, `/orders/add${a % 10}/${a}`));
      if (sum !== a + 1) throw new Error(`${name} gave a wrong sum`);
    },
    async list() {
      if ((await request('tools/list', {})).tools.length !== tools)
        throw new Error(`${name} gave a wrong list`);
    },
  };
}

/** Keeps every connection busy while `more` says so. Gives each request's latency. */
export async function load(work, more) {
  const latencies = [];
  const worker = async () => {
    while (more(latencies.length)) {
      const sentAt = performance.now();
      await work();
      latencies.push(performance.now() - sentAt);
    }
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, worker));
  return latencies;
}

/** On loopback, the write that wakes a sleeping client pays for that, which would count against every slower server. */
function stayAwake(isRunning) {
  if (isRunning()) setImmediate(stayAwake, isRunning);
}

async function turn(runner, work) {
  const [before, startedAt] = [await runner.usage(), performance.now()];
  const isRunning = () => performance.now() - startedAt < TURN_MS;
  stayAwake(isRunning);
  const latencies = await load(runner[work], isRunning);
  const [seconds, after] = [(performance.now() - startedAt) / 1000, await runner.usage()];
  return {
    cpu: (after.cpu - before.cpu) / latencies.length,
    rate: latencies.length / seconds,
    p99: latencies.sort((a, b) => a - b)[Math.floor(latencies.length * 0.99)],
    rss: after.rss,
  };
}

/** Warms all up, lets them take turns, and gives each one's medians. A spec may name a `work` of its own. */
export async function race(specs, work, warmUp = 15_000) {
  const runners = [];
  for (const spec of specs) runners.push({ spec, turns: [], ...(await contender(spec)) });
  // Twice, since what a server does while it waits, such as pinging a remote, makes V8 compile its code again.
  for (const runner of [...runners, ...runners]) {
    const deadline = performance.now() + WARM_UP_MS;
    await load(runner[runner.spec.work ?? work], (done) => done < warmUp && performance.now() < deadline);
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const runner of runners) runner.turns.push(await turn(runner, runner.spec.work ?? work));
  }
  await Promise.all(runners.map((runner) => runner.stop()));
  return runners.map(({ spec, turns }) => ({
    ...spec,
    ...Object.fromEntries(Object.keys(turns[0]).map((key) => [key, median(turns.map((turn) => turn[key]))])),
  }));
}
