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
const verdict = (met) => (met ? 'yes' : '**no**');
const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const ours = (rows, era) => rows.find((row) => row.name === 'ours' && row.era === era).cpu;
const bestPeer = (rows, era) =>
  Math.min(...rows.filter((row) => row.name !== 'ours' && row.era === era).map(({ cpu }) => cpu));

function targets({ fastify, express, scale, list, local, remote, boot, memory: [mine, theirs] }) {
  const atLeast = (work, ratio, bound) => [
    work,
    `at least ${bound}× less than the best peer`,
    `${figure(ratio)}× less`,
    ratio >= bound,
  ];
  const atMost = (work, ratio, bound, of) => [
    work,
    `at most ${bound}× ${of}`,
    `${figure(ratio)}×`,
    ratio <= bound,
  ];
  const calls = (platform, rows, bound) =>
    Object.entries(YEARS).flatMap(([era, year]) => [
      atLeast(`\`tools/call\`, ${platform}, ${year}`, bestPeer(rows, era) / ours(rows, era), bound),
      atMost('', ours(rows, era) / rows[0].cpu, 1.5, 'the plain route'),
    ]);
  const step = (key) => boot[2][key] / boot[1][key];
  return [
    ...calls('Fastify', fastify, 5),
    ...calls('Express', express, 2.5),
    atMost('`tools/call` among 10,000 tools', scale[1].cpu / scale[0].cpu, 1.1, 'that among 10'),
    ...Object.entries(YEARS).map(([era, year]) =>
      atLeast(`\`tools/list\` of 1,000 tools, ${year}`, bestPeer(list, era) / ours(list, era), 50),
    ),
    atMost('`registry.call`, local', local / fastify[0].cpu, 0.1, 'the plain Fastify route'),
    ...remote.map(({ transport, era, ours, sdk }) =>
      atMost(`\`registry.call\`, ${transport}, ${YEARS[era]}`, ours / sdk, 1.15, 'a bare SDK client'),
    ),
    atMost('Boot time with 10,000 tools', step('ms'), 10, 'that with 1,000'),
    atMost('Boot heap with 10,000 tools', step('heap'), 10, 'that with 1,000'),
    ['Heap after 200,000 calls', 'grows by less than 5 MB', megabytes(mine.growth), mine.growth < 5e6],
    atMost('Resident memory after them', mine.rss / theirs.rss, 1, "MCP-Nest's"),
  ].map(([work, target, measured, met]) => [work, target, measured, verdict(met)]);
}

const raceTable = (rows) =>
  table(
    ['', 'CPU, µs', 'Requests/s', 'p99, ms', 'Resident'],
    rows
      .toSorted((a, b) => a.cpu - b.cpu)
      .map((row) => [labelOf(row), figure(row.cpu), figure(row.rate), figure(row.p99), megabytes(row.rss)]),
  );

function performanceFigures(results) {
  const { fastify, express, list, local, remote, boot, memory } = results;
  writeFileSync(inDocs('performance.svg'), chart({ Fastify: fastify, Express: express }, labelOf));
  return [
    table(['Work', 'Target', 'Measured', 'Met'], targets(results)),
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
    ['Ten times as many as', 'Time, ms', 'Grows by', 'Memory', 'Grows by', 'At most 12×'],
    growth.map(({ name, ms, bytes, tenfoldMs, tenfoldBytes }) => {
      const [time, memory] = [tenfoldMs / ms, tenfoldBytes / bytes];
      return [
        name,
        figure(ms),
        `${time.toFixed(1)}×`,
        megabytes(bytes),
        `${memory.toFixed(1)}×`,
        verdict(Math.max(time, memory) <= 12),
      ];
    }),
  ),
  table(
    ['Case', 'A plain route waits, ms', 'Parsing JSON, ms', 'The rest is under 100 ms'],
    // A case with no HTTP has no route.
    load
      .filter(({ waitMs }) => waitMs > 0)
      .map(({ name, waitMs, parseMs }) => {
        const rest = /\d valid items/.test(name) ? 'The rest is validation' : verdict(waitMs - parseMs < 100);
        return [name, Math.round(waitMs), Math.round(parseMs), rest];
      }),
  ),
];

const compared = (work, plain, ours, bound) => [
  work,
  figure(plain),
  figure(ours),
  `${(ours / plain).toFixed(2)}×`,
  `${bound}×`,
  verdict(ours / plain <= bound),
];

const routeFigures = ({ routes, routeBoot }) => [
  table(
    ['', 'Route', 'Tool', 'Ratio', 'Target', 'Met'],
    [
      ...routes.flatMap((row) =>
        Object.entries(YEARS).map(([era, year]) =>
          compared(`CPU of a call, µs, ${row.platform}, ${year}`, row.rest, row[era], 2.2),
        ),
      ),
      compared('Start with 500 routes, ms', routeBoot.process.unmarked, routeBoot.process.marked, 1.5),
      compared('The same, less loading the packages', routeBoot.nest.unmarked, routeBoot.nest.marked, 1.5),
    ],
  ),
];

const userFigures = ({ userCalls, openUsers }) => [
  table(
    ['CPU of a call, µs', 'Shared', 'Per user', 'Ratio'],
    userCalls.map(({ transport, era, shared, user }) => [
      `${transport}, ${YEARS[era]}`,
      figure(shared),
      figure(user),
      `${(user / shared).toFixed(2)}×`,
    ]),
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
    ['CPU of an empty job, µs', 'BullMQ', 'Task', 'Ratio', 'Target', 'Met'],
    taskCost.map(({ mode, bare, ours }) =>
      compared({ queued: 'Queued and run', awaited: 'Also waited for' }[mode], bare, ours, 2),
    ),
  ),
  table(
    [`${figure(jobs)} waiting jobs of ${ms} ms`, 'One worker', 'Two', 'Faster by', 'Target', 'Met'],
    [['Time, ms', figure(one), figure(two), `${(one / two).toFixed(2)}×`, '1.8×', verdict(one / two >= 1.8)]],
  ),
];

const searchFigures = ({ search }) => [
  table(
    ['CPU among 10,000 tools, ms', 'MiniSearch', 'Ours', 'Ratio'],
    search.map(({ work, bare, ours }) => [work, figure(bare), figure(ours), `${(ours / bare).toFixed(2)}×`]),
  ),
];

const BLOCKS = [
  ['performance.md', 'search', searchFigures, ['search']],
  ['performance.md', 'tasks', taskFigures, ['taskCost', 'taskWorkers']],
  ['performance.md', 'users', userFigures, ['userCalls', 'openUsers']],
  ['performance.md', 'routes', routeFigures, ['routes', 'routeBoot']],
  [
    'performance.md',
    'calls',
    performanceFigures,
    ['fastify', 'express', 'scale', 'list', 'local', 'remote', 'boot', 'memory'],
  ],
  ['load.md', 'load', loadFigures, ['load', 'growth']],
];

/** Rewrites what stands between the two markers of each block whose measurements are all there. */
export async function writeReports(results) {
  const machine = `Measured on Node ${process.versions.node}, ${process.platform}, ${cpus().length} cores of ${cpus()[0].model}.`;
  for (const [name, block, figuresOf, needs] of BLOCKS) {
    if (!needs.every((need) => need in results)) continue;
    const filepath = inDocs(name);
    const page = readFileSync(filepath, 'utf8').replace(
      new RegExp(`(<!-- figures: ${block} -->).*?(<!-- end of figures -->)`, 's'),
      (_all, start, end) => [start, machine, ...figuresOf(results), end].join('\n\n'),
    );
    writeFileSync(
      filepath,
      await prettier.format(page, { ...(await prettier.resolveConfig(filepath)), filepath }),
    );
  }
}
