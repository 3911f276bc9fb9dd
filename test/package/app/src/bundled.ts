import { Module } from '@nestjs/common';
import { McpToolsModule } from 'nestjs-mcp-tools';
import { McpConsoleModule } from 'nestjs-mcp-tools/console';
import { EchoController } from './echo.controller.js';
import { GreetingService } from './greeting.service.js';
import { useLateLoads } from './late-loads.js';
import { serveAndCall } from './serve-and-call.js';
import { GreetingTools } from './tools/greeting.tools.js';

const far = { command: process.execPath, args: ['remote.mjs'], required: true, connectTimeoutMs: 30_000 };

@Module({
  imports: [McpToolsModule.forRoot({ basePackages: false, mcpServers: { far } }), McpConsoleModule.forRoot()],
  controllers: [EchoController],
  providers: [GreetingService, GreetingTools],
})
class BundledModule {}

void serveAndCall(BundledModule).then(useLateLoads);
