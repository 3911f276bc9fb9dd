// The CPU time from the start of a process to its first answer, for a CommonJS app with three tools and without the module.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { smallApp } from '../support/small-app.js';
import { median } from './harness.js';
import { ENVELOPE } from './servers/workload.js';

const STARTS = 15;
const input = { a: 2, b: 3 };
const params = { name: 'add', arguments: input, _meta: ENVELOPE };
const APPS = {
  plain: { hasTools: false, path: '/add', body: input, sumIn: (answer) => answer },
  ours: {
    hasTools: true,
    path: '/mcp',
    headers: { 'mcp-protocol-version': '2026-07-28', 'mcp-method': 'tools/call', 'mcp-name': 'add' },
    body: { jsonrpc: '2.0', id: 1, method: 'tools/call', params },
    sumIn: (answer) => Number(answer.result?.content[0].text),
  },
};
const folderOf = (name) => new URL(`.tmp/start-up-${name}/`, import.meta.url);

export async function startUp() {
  for (const [name, { hasTools }] of Object.entries(APPS)) {
    mkdirSync(new URL('dist', folderOf(name)), { recursive: true });
    for (const [file, text] of Object.entries(smallApp({ type: 'commonjs', hasTools })))
      writeFileSync(new URL(file, folderOf(name)), text);
  }
  const runs = { plain: [], ours: [] };
  for (let round = 0; round < STARTS; round++)
    for (const name in runs) runs[name].push(await msToFirstAnswer(name));
  return { plain: median(runs.plain), ours: median(runs.ours) };
}

async function msToFirstAnswer(name) {
  const { path, headers, body, sumIn } = APPS[name];
  // Without the harness's flags for V8, since a user's app has none.
  const app = fork('dist/main.js', { cwd: fileURLToPath(folderOf(name)), execArgv: [] });
  const exited = once(app, 'exit');
  const next = async () => {
    const [message] = await Promise.race([once(app, 'message'), exited.then(() => [])]);
    if (!message) throw new Error(`The app "${name}" has ended.`);
    return message;
  };
  const response = await fetch(new URL(path, await next()), {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      ...headers,
    },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  app.send('usage');
  const { user, system } = await next();
  app.disconnect();
  await exited;
  if (sumIn(answer) !== 5) throw new Error(`The app "${name}" answered ${JSON.stringify(answer)}`);
  return (user + system) / 1000;
}
