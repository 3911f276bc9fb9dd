// CPU microseconds for each `registry.call` on a local tool.
import { ToolRegistry } from 'nestjs-mcp-tools';
import { median, ROUNDS } from '../harness.js';
import { CONTENDERS } from '../servers/contenders.js';
import { toolsOf } from '../servers/workload.js';
import { cpuPerCall } from './cpu.js';

const { app } = await CONTENDERS.ours('fastify', toolsOf(10));
const registry = app.get(ToolRegistry);
const turns = [];
for (let round = 0; round <= ROUNDS; round++)
  turns.push(await cpuPerCall(200_000, (input) => registry.call('add0', input)));
process.send(median(turns.slice(1)), () => process.exit());
