// The CPU time and the heap that it takes to make tools of an OpenAPI file. A first document has loaded the code already.
import 'reflect-metadata';
import { mkdirSync, writeFileSync } from 'node:fs';
import { NestFactory } from '@nestjs/core';
import { McpConnections, McpToolsModule } from 'nestjs-mcp-tools';

const FOLDER = new URL('../.tmp/', import.meta.url);

/** Each kind of thing has two operations and a schema, which refers to the next in a ring of five. */
function fileWith(operations) {
  const [paths, schemas] = [{}, {}];
  const ref = (kind) => ({ $ref: `#/components/schemas/Thing${kind}` });
  for (let kind = 0; kind < operations / 2; kind++) {
    const field = (type) => ({ type, description: `A field of thing ${kind}` });
    const next = ref(kind - (kind % 5) + ((kind + 1) % 5));
    schemas[`Thing${kind}`] = {
      type: 'object',
      properties: { name: field('string'), size: field('integer'), next },
    };
    paths[`/things${kind}/{id}`] = {
      parameters: [{ in: 'path', name: 'id', required: true, schema: field('string') }],
      get: { operationId: `find${kind}`, summary: `Find thing ${kind}` },
      put: {
        operationId: `save${kind}`,
        requestBody: { content: { 'application/json': { schema: ref(kind) } } },
      },
    };
  }
  const file = new URL(`openapi-${operations}.json`, FOLDER);
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(file, JSON.stringify({ openapi: '3.1.0', paths, components: { schemas } }));
  return file;
}

const operations = Number(process.argv[2]);
const imports = [McpToolsModule.forRoot({ basePackages: false })];
const app = await NestFactory.createApplicationContext(
  { module: class AppModule {}, imports },
  { logger: ['error'] },
);
const connections = app.get(McpConnections);
const add = (name, openapi) =>
  connections.add(name, { openapi, url: 'http://127.0.0.1:1', connectTimeoutMs: 60_000 });
const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed);

await add('first', fileWith(2000));
const file = fileWith(operations);
const [heapBefore, cpuBefore] = [heap(), process.cpuUsage()];
await add('measured', file);
const { user, system } = process.cpuUsage(cpuBefore);
if (connections.status().measured.tools !== operations) throw new Error('Tools are missing');
process.send({ ms: (user + system) / 1000, heap: heap() - heapBefore }, () => process.exit());
