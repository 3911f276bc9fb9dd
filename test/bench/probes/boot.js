// The time and heap that a boot takes with a number of scanned tools, ten to a file.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { NestFactory } from '@nestjs/core';
import { transformSync } from '@swc/core';
import { McpToolsModule, ToolRegistry } from 'nestjs-mcp-tools';
import { swcOptions } from '../../support/swc-options.js';

const count = Number(process.argv[2]);
const folder = fileURLToPath(new URL(`../.tmp/boot-${process.pid}`, import.meta.url));
mkdirSync(folder, { recursive: true });
for (let file = 0; file < count / 10; file++) {
  const methods = Array.from(
    { length: 10 },
    (_, index) =>
      `@Tool({ inputSchema: z.object({ a: z.number(), b: z.number() }) }) add${file}_${index}({ a, b }) { return a + b; }`,
  );
  const source = `import { EnableTool, Tool } from 'nestjs-mcp-tools'; import { z } from 'zod';
    @EnableTool() export class Tools${file} { ${methods.join('\n')} }`;
  writeFileSync(`${folder}/${file}.js`, transformSync(source, swcOptions).code);
}

const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed);
const [before, startedAt] = [heap(), performance.now()];
const app = await NestFactory.createApplicationContext(
  { module: class AppModule {}, imports: [McpToolsModule.forRoot(folder)] },
  { logger: ['error'] },
);
const result = { ms: performance.now() - startedAt, heap: heap() - before };
rmSync(folder, { recursive: true });
if (app.get(ToolRegistry).list().length !== count) throw new Error('Tools are missing');
process.send(result, () => process.exit());
