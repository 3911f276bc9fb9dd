import { Module } from '@nestjs/common';
import { McpToolsModule } from 'nestjs-mcp-tools';
import { McpConsoleModule } from 'nestjs-mcp-tools/console';
import { EchoController } from './echo.controller.js';
import { GreetingService } from './greeting.service.js';

const far = { command: process.execPath, args: ['remote.mjs'], required: true, connectTimeoutMs: 30_000 };

@Module({
  imports: [
    McpToolsModule.forRoot({
      basePackages: './tools',
      mcpServers: { far },
      middleware: [(_call, next) => next()],
    }),
    McpConsoleModule.forRoot(),
  ],
  controllers: [EchoController],
  providers: [GreetingService],
})
export class AppModule {}
