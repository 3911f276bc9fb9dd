import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { McpToolsModule } from 'nestjs-mcp-tools';

const server = { allowedHosts: ['localhost', '127.0.0.1'] };
const skills = new URL('../../fixtures/skills', import.meta.url);

@Module({ imports: [McpToolsModule.forRoot({ server, skills })] })
class AppModule {}

const adapter = process.env.PLATFORM === 'fastify' ? [new FastifyAdapter()] : [];
const app = await NestFactory.create(AppModule, ...adapter, { logger: ['error'] });
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
console.log(`${await app.getUrl()}/mcp`);
