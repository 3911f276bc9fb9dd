// A stdio server whose one tool returns 4 MB, and says on stderr how often it has been called.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { bootstrapStdio, defineTool, McpToolsModule } from 'nestjs-mcp-tools';

let calls = 0;
function execute() {
  console.error(`${++calls} calls`);
  return Buffer.alloc(4e6, 'x').toString();
}

class AppModule {}
const tools = [defineTool({ name: 'text', inputSchema: { type: 'object' }, execute })];
Module({ imports: [McpToolsModule.forRoot({ basePackages: false, tools })] })(AppModule);
await bootstrapStdio(AppModule, { logger: false });
