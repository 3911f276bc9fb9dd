// Runs the official suite: `npm run conformance [-- client|server|authorization]`. The suite needs Node 22, so under an older
// Node, CONFORMANCE_NODE names one. What it tests runs on this Node.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { globSync } from 'tinyglobby';
import { freePort } from '../support/free-port.js';
import { newBrowser } from '../support/oauth-by-hand.js';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const SUITE = path('../../node_modules/@modelcontextprotocol/conformance/dist/index.js');
const REQUIRED = {
  '2025-11-25': { client: 18, server: 30, tasks: 0 },
  '2026-07-28': { client: 32, server: 37, tasks: 8 },
};
/** No revision's requirements have these, so each is run by its name. */
const SKILLS = ['directory', 'enumeration', 'manifest'].map((part) => `sep-2640-skills-${part}`);
/** It checks nothing yet. */
const TASKS_STUB = 'tasks-status-notifications';
/**
 * What the suite runs without scoring has to pass too, but for what the package does not do. `tasks-mrtr-composition`
 * wants a form to be filled in before the task exists, and only `confirm` is asked then.
 */
const NOT_SUPPORTED = /^(tasks-mrtr-composition|auth\/wif-jwt-bearer|server-session-lifecycle)$/;
const suiteNode = process.env.CONFORMANCE_NODE ?? process.execPath;
const sides = process.argv[2] ? [process.argv[2]] : ['client', 'server', 'authorization'];

if (!process.env.CONFORMANCE_NODE && Number.parseInt(process.versions.node) < 22) {
  console.error('The conformance suite needs Node 22. Set CONFORMANCE_NODE to the path of one.');
  process.exit(1);
}

/** Prints what the suite has saved about a scenario: the checks that it missed, and the client's output. */
function explain(scenario, results) {
  console.log(`--- ${scenario}`);
  for (const file of globSync(`{,server-}${scenario}-2???-*/*`, { cwd: results, absolute: true })) {
    const text = readFileSync(file, 'utf8');
    if (!file.endsWith('checks.json')) console.log(text.slice(-3000));
    else console.log(JSON.parse(text).filter(({ status }) => ['FAILURE', 'WARNING'].includes(status)));
  }
}

/** `onOutput` gets all that the suite has printed so far. */
async function runSuite(args, env, onOutput) {
  const suite = spawn(suiteNode, ['--require', path('loopback.cjs'), SUITE, ...args], {
    env: { ...process.env, ...env },
  });
  let output = '';
  for (const stream of [suite.stdout, suite.stderr])
    stream.on('data', (text) => {
      output += text;
      onOutput?.(output);
    });
  const [code] = await once(suite, 'close');
  if (process.env.VERBOSE) console.log(output);
  return { code, output };
}

async function checkSkills(label, target) {
  for (const scenario of SKILLS) {
    const named = ['--scenario', scenario, '--spec-version', '2026-07-28', '--force'];
    const { code, output } = await runSuite(['server', ...target, ...named]);
    const [, passed] = /^Passed: (\d+)\/\1, 0 failed, 0 warnings/m.exec(output) ?? [];
    // One check, that of the messages' form, also passes on a server that has no skills.
    const good = code === 0 && Number(passed) > 1;
    console.log(
      good ? `ok: ${label}, ${scenario}: ${passed} checks` : `FAILED: ${label}, ${scenario}\n${output}`,
    );
    if (!good) process.exitCode = 1;
  }
}

async function check(label, side, target, env) {
  for (const [revision, counts] of Object.entries(REQUIRED)) {
    const results = mkdtempSync(join(tmpdir(), 'conformance-'));
    const args = [side, ...target, '--requirements', revision, '--output-dir', results];
    const { code, output } = await runSuite(args, env);

    const [all, unscored = ''] = output.slice(output.lastIndexOf('SUMMARY')).split('Not scored');
    const named = (marks) => [...all.matchAll(marks)].map(([, name]) => name);
    const passed = named(/^✓ (\S+):/gm).filter((name) => !unscored.includes(` ${name} (`)).length;
    const failed = named(/^✗ (\S+):/gm).filter((name) => !NOT_SUPPORTED.test(name));
    const tallies = [
      [passed, counts[side], 'required scenarios'],
      [named(/^✓ (tasks-\S+):/gm).filter((name) => name !== TASKS_STUB).length, counts.tasks, 'for tasks'],
    ].filter(([, due], index) => index === 0 || (side === 'server' && due > 0));
    const good = code === 0 && tallies.every(([count, due]) => count === due) && failed.length === 0;
    const report = tallies.map(([count, due, what]) => `${count} of ${due} ${what}`).join(', ');
    console.log(`${good ? 'ok' : 'FAILED'}: ${label}, ${revision}: ${report}`);
    for (const scenario of failed) explain(scenario, results);
    if (!good && failed.length === 0) console.log(output.slice(-6000));
    if (!good) process.exitCode = 1;
    rmSync(results, { recursive: true });
  }
}

/** Gives `use` the first thing that the program prints, and the process. */
async function withProgram(args, env, use) {
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  try {
    const [printed] = await Promise.race([
      once(child.stdout, 'data'),
      once(child, 'exit').then(() => Promise.reject(new Error(`${args.at(-1)} has ended.`))),
    ]);
    await use(String(printed).trim(), child);
  } finally {
    child.kill();
  }
}

async function checkClient(port, host) {
  const command = `${process.execPath} test/conformance/client.js`;
  // The time limit includes the wait for a turn.
  await check('client', 'client', ['--command', command, '--timeout', '300000'], { CLIENT_HOST_PORT: port });
  host.stdin.end();
  const [code] = await once(host, 'exit', { signal: AbortSignal.timeout(60_000) }).catch(() => []);
  if (code !== 0) throw new Error('The process of the clients did not end well after its apps had closed.');
}

async function checkServer(platform, url) {
  const target = ['--url', url, '--timeout', '120000'];
  await check(`server on ${platform}`, 'server', target);
  await checkSkills(`server on ${platform}`, target);
}

/** The suite prints a link, and waits for a user to sign in there. */
async function checkAuthorization(platform, origin) {
  const signIn = async (link) => {
    const browser = newBrowser(origin);
    const { leftFor } = await browser.submit(await browser.open(link), {
      username: 'ann',
      password: 'password of ann',
    });
    await fetch(leftFor);
  };
  let signingIn;
  const target = [
    '--url',
    origin,
    '--resource',
    `${origin}/mcp`,
    '--client-id',
    'suite',
    '--port',
    await freePort(),
  ];
  const { code, output } = await runSuite(['authorization', ...target], {}, (printed) => {
    const [, link] = /^(http\S+\/authorize\?\S+)\n/m.exec(printed) ?? [];
    if (link) signingIn ??= signIn(link);
  });
  const good = code === 0 && /^Total: 3 passed, 0 failed/m.test(output);
  console.log(
    good ? `ok: sign-in on ${platform}: 2 scenarios, 3 checks` : `FAILED: sign-in on ${platform}\n${output}`,
  );
  if (!good) process.exitCode = 1;
}

if (sides.includes('client'))
  await withProgram(['--require', path('loopback.cjs'), path('client-host.js')], {}, checkClient);
for (const platform of sides.includes('server') ? ['express', 'fastify'] : []) {
  const args = ['--import', path('../support/typescript.js'), path('server/main.ts')];
  await withProgram(args, { PORT: '0', PLATFORM: platform }, (url) => checkServer(platform, url));
}
for (const platform of sides.includes('authorization') ? ['express', 'fastify'] : []) {
  const clients = [
    { clientId: 'suite', name: 'Conformance suite', redirectUris: ['http://127.0.0.1/callback'] },
  ];
  const env = { QUIET: '1', SHOP: JSON.stringify({ port: await freePort(), platform, signIn: { clients } }) };
  const args = ['--import', path('../support/typescript.js'), path('../fixtures/shop-replica.ts')];
  await withProgram(args, env, (line) => checkAuthorization(platform, line.split(' ').at(-1)));
}
