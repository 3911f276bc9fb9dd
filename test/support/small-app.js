// The smallest real app, as Nest's compiler would leave it, for the test and the benchmark of what a start costs.
import { transformSync } from '@swc/core';
import { swcOptions } from './swc-options.js';

const SUM = 'z.object({ a: z.number(), b: z.number() })';

const tools = `
  import { EnableTool, Tool } from 'nestjs-mcp-tools';
  import { z } from 'zod';

  @EnableTool()
  export class MathTools {
    @Tool({ description: 'Adds', inputSchema: ${SUM} })
    add({ a, b }: { a: number; b: number }) { return a + b; }

    @Tool({ description: 'Negates', inputSchema: z.object({ a: z.number() }) })
    negate({ a }: { a: number }) { return -a; }

    @Tool({ description: 'Repeats', inputSchema: z.object({ text: z.string(), times: z.int().min(1) }) })
    repeat({ text, times }: { text: string; times: number }) { return text.repeat(times); }
  }`;

const controller = `
  import { Body, Controller, Post } from '@nestjs/common';
  import { z } from 'zod';

  const Sum = ${SUM};

  @Controller()
  export class MathController {
    @Post('add')
    add(@Body() body: unknown) {
      const { a, b } = Sum.parse(body);
      return String(a + b);
    }
  }`;

const appModule = (hasTools) => `
  import { Module } from '@nestjs/common';
  ${hasTools ? "import { McpToolsModule } from 'nestjs-mcp-tools';" : ''}
  import { MathController } from './math.controller.js';

  @Module({ imports: [${hasTools ? 'McpToolsModule.forRoot()' : ''}], controllers: [MathController] })
  export class AppModule {}`;

const main = `
  import { NestFactory } from '@nestjs/core';
  import { AppModule } from './app.module.js';

  async function bootstrap() {
    const app = await NestFactory.create(AppModule, { logger: ['warn', 'error'] });
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    if (process.send) process.on('message', () => process.send(process.cpuUsage())).on('disconnect', process.exit).send(url);
    else console.log(url);
  }
  void bootstrap();`;

/**
 * The files of an app whose `POST /add` adds two numbers. With `hasTools`, the scan finds three Zod tools in it. `dist/main.js`
 * prints its address. If it is forked, it sends the address, and answers each message with its CPU time.
 */
export function smallApp({ type, hasTools }) {
  const sources = {
    main,
    'app.module': appModule(hasTools),
    'math.controller': controller,
    ...(hasTools && { 'math.tools': tools }),
  };
  const options = { ...swcOptions, module: { type: type === 'module' ? 'es6' : 'commonjs' } };
  const compiled = Object.entries(sources).map(([name, source]) => [
    `dist/${name}.js`,
    transformSync(source, options).code,
  ]);
  return { 'package.json': JSON.stringify({ type }), ...Object.fromEntries(compiled) };
}
