// Runs the official suite: `npm run conformance [-- client|server]`. The suite needs Node 22, so under an older
// Node, CONFORMANCE_NODE names one. What it tests runs on this Node.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const SUITE = path('../../node_modules/@modelcontextprotocol/conformance/dist/index.js');
const REQUIRED = { '2025-11-25': { client: 18, server: 30 }, '2026-07-28': { client: 32, server: 37 } };
const suiteNode = process.env.CONFORMANCE_NODE ?? process.execPath;
const sides = process.argv[2] ? [process.argv[2]] : ['client', 'server'];

if (!process.env.CONFORMANCE_NODE && Number.parseInt(process.versions.node) < 22) {
  console.error('The conformance suite needs Node 22. Set CONFORMANCE_NODE to the path of one.');
  process.exit(1);
}

async function check(label, side, target) {
  for (const [revision, counts] of Object.entries(REQUIRED)) {
    const suite = spawn(suiteNode, [
      '--require',
      path('loopback.cjs'),
      SUITE,
      side,
      ...target,
      '--requirements',
      revision,
      '--timeout',
      '120000',
    ]);
    let output = '';
    for (const stream of [suite.stdout, suite.stderr]) stream.on('data', (text) => (output += text));
    const [code] = await once(suite, 'close');
    if (process.env.VERBOSE) console.log(output);

    const [all, unscored = ''] = output.slice(output.lastIndexOf('SUMMARY')).split('Not scored');
    const passed = [...all.matchAll(/^✓ (\S+):/gm)].filter(
      ([, name]) => !unscored.includes(` ${name} (`),
    ).length;
    const good = code === 0 && passed === counts[side];
    console.log(
      `${good ? 'ok' : 'FAILED'}: ${label}, ${revision}: ${passed} of ${counts[side]} required scenarios`,
    );
    if (good) continue;
    console.log(output.slice(-6000));
    process.exitCode = 1;
  }
}

if (sides.includes('client')) {
  await check('client', 'client', [
    '--command',
    `${process.execPath} --require ./test/conformance/loopback.cjs test/conformance/client.js`,
  ]);
}
for (const platform of sides.includes('server') ? ['express', 'fastify'] : []) {
  const app = spawn(
    process.execPath,
    ['--import', path('../support/typescript.js'), path('server/main.ts')],
    {
      env: { ...process.env, PORT: '0', PLATFORM: platform },
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  );
  try {
    const [url] = await Promise.race([
      once(app.stdout, 'data'),
      once(app, 'exit').then(() => Promise.reject(new Error('The app ended'))),
    ]);
    await check(`server on ${platform}`, 'server', ['--url', String(url).trim()]);
  } finally {
    app.kill();
  }
}
