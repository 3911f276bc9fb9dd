import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import prettier from 'prettier';
import { chart } from './chart.js';

const inDocs = (name) => fileURLToPath(new URL(`../../docs/${name}`, import.meta.url));
const NAMES = {
  route: 'Plain Nest route',
  prepared: 'Plain Nest route, prepared body',
  ours: 'nestjs-mcp-tools',
  sdk: 'SDK createMcpHandler',
  'mcp-nest': 'MCP-Nest',
  'mcp-nest, sessions': 'MCP-Nest, sessions',
  'fastmcp, sessions': 'FastMCP, sessions',
};
const YEARS = { legacy: '2025', modern: '2026' };

const labelOf = ({ name, era }) => NAMES[name] + (era ? ` (${YEARS[era]})` : '');
const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en');
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const times = (ratio) => `${ratio.toFixed(2)}×`;
const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const ours = (rows, era) => rows.find((row) => row.name === 'ours' && row.era === era).cpu;
const bestPeer = (rows, era) =>
  Math.min(...rows.filter((row) => row.name !== 'ours' && row.era === era).map(({ cpu }) => cpu));

/** Each row is a set-up, our contender in it, what that is compared with, and MCP-Nest's contender. */
const SET_UPS = [
  ['A bare tool', 'ours', ['A plain route', 'route'], 'mcp-nest'],
  ['The same', 'ours', ['A route with the same JSON-RPC messages', 'json-rpc route']],
  [
    'A guard, an interceptor and a `ValidationPipe`, with a DTO',
    'ours, enhancers',
    ['Such a route', 'rest route'],
    'mcp-nest, enhancers',
  ],
  ['A route tool behind the same', 'route tool', ['Its route', 'rest route']],
  ['One progress report', 'ours, progress', ['A bare tool', 'ours'], 'mcp-nest, progress'],
  ['`openTelemetry: true`', 'ours, traced', ['A bare tool', 'ours']],
  ['The same, with every span recorded', 'ours, recorded', ['A bare tool', 'ours']],
  ['`server.auth`, with a JWT that was seen before', 'ours, token', ['A bare tool', 'ours']],
  ["The app's own sign-in and `actAs`, with the store in memory", 'ours, sign-in', ['A bare tool', 'ours']],
  ['The same, with `RedisStore`', 'ours, sign-in on Redis', ['A bare tool', 'ours']],
  ['An exposed remote tool, over HTTP', 'ours, gateway', ['A route that posts to it', 'forwarding route']],
  [
    'A per-user server with `oauth`, on `RedisStore`',
    'ours, oauth',
    ['The same with fixed `headers`', 'ours, per user'],
  ],
  [
    'An exposed operation of an `openapi` entry',
    'ours, openapi',
    ['A route that posts to its service', 'posting route'],
  ],
];

const setUpFigures = ({ setUps: cpu }) => [
  table(
    ['Set-up', 'CPU, µs', 'Compared with', 'Its CPU, µs', 'Ratio', 'MCP-Nest, µs'],
    SET_UPS.map(([label, name, [floorLabel, floor], peer]) => [
      label,
      figure(cpu[name]),
      floorLabel,
      figure(cpu[floor]),
      times(cpu[name] / cpu[floor]),
      peer ? figure(cpu[peer]) : '',
    ]),
  ),
];

/** The table of set-ups has a 2026 call on Fastify from more starts, so the other ratios leave it out. */
const erasOn = (platform) => (platform === 'fastify' ? ['legacy'] : ['legacy', 'modern']);

const summary = ({ fastify, express, list }) =>
  table(
    ['Work', 'Our CPU, against the plain route', "The best peer's CPU, against ours"],
    [
      ['`tools/call` on Fastify', fastify, erasOn('fastify')],
      ['`tools/call` on Express', express, erasOn('express')],
      ['`tools/list` of 1,000 tools', list, Object.keys(YEARS)],
    ].flatMap(([work, rows, eras]) =>
      eras.map((era) => [
        `${work}, ${YEARS[era]}`,
        times(ours(rows, era) / rows[0].cpu),
        `${figure(bestPeer(rows, era) / ours(rows, era))}×`,
      ]),
    ),
  );

const raceTable = (rows) =>
  table(
    ['', 'CPU, µs', 'Requests/s', 'p99, ms', 'Resident'],
    rows
      .toSorted((a, b) => a.cpu - b.cpu)
      .map((row) => [labelOf(row), figure(row.cpu), figure(row.rate), figure(row.p99), megabytes(row.rss)]),
  );

function peerFigures(results) {
  const { fastify, express } = results;
  writeFileSync(inDocs('performance.svg'), chart({ Fastify: fastify, Express: express }, labelOf));
  return [summary(results)];
}

function callFigures({ fastify, express, scale, list, local, remote, boot, memory }) {
  return [
    `A call among 10,000 tools costs ${times(scale[1].cpu / scale[0].cpu)} as much as one among 10.`,
    ...[
      ['`tools/call` on Fastify', fastify],
      ['`tools/call` on Express', express],
      ['`tools/list` of 1,000 tools on Fastify', list],
    ].flatMap(([title, rows]) => [`### ${title}`, raceTable(rows)]),
    '### `registry.call`',
    table(
      ['', 'CPU, µs', 'Bare SDK client'],
      [
        ['local', figure(local), ''],
        ...remote.map((row) => [`${row.transport}, ${YEARS[row.era]}`, figure(row.ours), figure(row.sdk)]),
      ],
    ),
    '### Boot',
    table(
      ['Scanned tools', 'Time, ms', 'Heap'],
      boot.map(({ tools, ms, heap }) => [figure(tools), figure(ms), megabytes(heap)]),
    ),
    '### 200,000 calls',
    table(
      ['', 'Heap growth', 'Resident'],
      memory.map((row) => [labelOf(row), megabytes(row.growth), megabytes(row.rss)]),
    ),
  ];
}

const loadFigures = ({ load, growth }) => [
  table(
    ['Ten times as many as', 'Time, ms', 'Grows by', 'Memory', 'Grows by'],
    growth.map(({ name, ms, bytes, tenfoldMs, tenfoldBytes }) => {
      const [time, memory] = [tenfoldMs / ms, tenfoldBytes / bytes];
      return [name, figure(ms), `${time.toFixed(1)}×`, megabytes(bytes), `${memory.toFixed(1)}×`];
    }),
  ),
  table(
    ['Case', 'A plain route waits, ms', 'Parsing JSON, ms'],
    // A case with no HTTP has no route.
    load
      .filter(({ waitMs }) => waitMs > 0)
      .map(({ name, waitMs, parseMs }) => [name, Math.round(waitMs), Math.round(parseMs)]),
  ),
];

const compared = (work, plain, ours) => [work, figure(plain), figure(ours), times(ours / plain)];

const routeFigures = ({ routes }) => [
  table(
    ['CPU of a call, µs', 'Route', 'Tool', 'Ratio'],
    routes.flatMap((row) =>
      erasOn(row.platform).map((era) => compared(`${row.platform}, ${YEARS[era]}`, row.rest, row[era])),
    ),
  ),
];

const userFigures = ({ userCalls, openUsers }) => [
  table(
    ['CPU of a call, µs', 'Shared', 'Per user', 'Ratio'],
    userCalls.map(({ transport, era, shared, user }) =>
      compared(`${transport}, ${YEARS[era]}`, shared, user),
    ),
  ),
  table(
    [
      `${figure(openUsers[0].users)} open users of ${openUsers[0].tools} tools`,
      'Heap',
      'Resident',
      'Schemas compiled',
    ],
    openUsers.map(({ era, heap, rss, compiled }) => [YEARS[era], megabytes(heap), megabytes(rss), compiled]),
  ),
];

const taskFigures = ({ taskCost, taskWorkers: { jobs, ms, one, two } }) => [
  table(
    ['CPU of an empty job, µs', 'BullMQ', 'Task', 'Ratio'],
    taskCost.map(({ mode, bare, ours }) =>
      compared({ queued: 'Queued and run', awaited: 'Also waited for' }[mode], bare, ours),
    ),
  ),
  table(
    [`${figure(jobs)} waiting jobs of ${ms} ms`, 'One worker', 'Two', 'Faster by'],
    [['Time, ms', figure(one), figure(two), times(one / two)]],
  ),
];

const searchFigures = ({ search }) => [
  table(
    ['CPU among 10,000 tools, ms', 'MiniSearch', 'Ours', 'Ratio'],
    search.map(({ work, bare, ours }) => compared(work, bare, ours)),
  ),
];

const startUpFigures = ({ startUp: { plain, ours }, routeBoot: { process, nest } }) => [
  table(
    ['Start, ms', 'Without tools', 'With them', 'Ratio'],
    [
      compared('Three tools: CPU until the first answer', plain, ours),
      compared('500 route tools: time until the app listens', process.unmarked, process.marked),
      compared("Of that, Nest's start, without loading packages", nest.unmarked, nest.marked),
    ],
  ),
];

const documentFigures = ({ documents: [small, large] }) => [
  table(
    ['Operations', 'CPU to load, ms', 'Heap'],
    [
      ...[small, large].map(({ operations, ms, heap }) => [figure(operations), figure(ms), megabytes(heap)]),
      ['Ratio', times(large.ms / small.ms), times(large.heap / small.heap)],
    ],
  ),
];

const BENCHMARKS = 'maintainers/benchmarks.md';
const BLOCKS = [
  ['performance.md', 'set-ups', setUpFigures, ['setUps']],
  ['performance.md', 'peers', peerFigures, ['fastify', 'express', 'list']],
  ['performance.md', 'start-up', startUpFigures, ['startUp', 'routeBoot']],
  [
    BENCHMARKS,
    'calls',
    callFigures,
    ['fastify', 'express', 'scale', 'list', 'local', 'remote', 'boot', 'memory'],
  ],
  [BENCHMARKS, 'routes', routeFigures, ['routes']],
  [BENCHMARKS, 'documents', documentFigures, ['documents']],
  [BENCHMARKS, 'users', userFigures, ['userCalls', 'openUsers']],
  [BENCHMARKS, 'tasks', taskFigures, ['taskCost', 'taskWorkers']],
  [BENCHMARKS, 'search', searchFigures, ['search']],
  ['maintainers/load-tests.md', 'load', loadFigures, ['load', 'growth']],
];

/** Rewrites what stands between the two markers of each block whose measurements are all there. */
export async function writeReports(results) {
  const machine = `Measured on Node ${process.versions.node}, ${process.platform}, ${cpus().length} cores of ${cpus()[0].model}.`;
  for (const [name, block, figuresOf, needs] of BLOCKS) {
    if (!needs.every((need) => need in results)) continue;
    const filepath = inDocs(name);
    const markers = new RegExp(`(<!-- figures: ${block} -->).*?(<!-- end of figures -->)`, 's');
    const before = readFileSync(filepath, 'utf8');
    if (!markers.test(before)) throw new Error(`docs/${name} has no place for the figures "${block}".`);
    const page = before.replace(markers, (_all, start, end) =>
      [start, machine, ...figuresOf(results), end].join('\n\n'),
    );
    writeFileSync(
      filepath,
      await prettier.format(page, { ...(await prettier.resolveConfig(filepath)), filepath }),
    );
  }
}
