import { Controller, Get, Module, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { McpToolsModule, textOf, ToolRegistry } from 'nestjs-mcp-tools';

@Controller('orders')
class OrdersController {
  @Get(':id')
  find(@Param('id') id: string) {
    return { id };
  }
}

@Module({
  imports: [McpToolsModule.forRoot({ basePackages: false, routes: { include: [OrdersController] } })],
  controllers: [OrdersController],
})
class AppModule {}

const app = await (await NestFactory.create(AppModule, { logger: ['error'] })).init();
console.log(textOf(await app.get(ToolRegistry).call('orders_find', { id: '7' })));
await app.close();
