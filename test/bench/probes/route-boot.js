// The time that an app with 500 routes takes to start, with none or all of them marked. The modules are loaded already.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import '@nestjs/platform-express';
import { McpToolsModule, RouteTool, ToolRegistry } from 'nestjs-mcp-tools';
import { addEnhancers, ordersControllers } from '../servers/orders-app.js';

const isMarked = process.argv[2] === 'marked';
const startedAt = performance.now();
const controllers = ordersControllers(500, isMarked && ((name) => RouteTool({ name, description: name })));
const imports = [McpToolsModule.forRoot({ basePackages: false })];
const app = await NestFactory.create(
  { module: class AppModule {}, imports, controllers },
  { logger: ['error'] },
);
addEnhancers(app);
await app.listen(0, '127.0.0.1');
const result = { ms: performance.now() - startedAt, processMs: performance.now() };
if (app.get(ToolRegistry).list().length !== (isMarked ? 500 : 0)) throw new Error('Tools are missing');
process.send(result, () => process.exit());
