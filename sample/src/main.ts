import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ORIGIN, PORT } from './address.js';
import { AppModule } from './app.module.js';
import { configure } from './configure.js';

const app = await NestFactory.create(AppModule);
configure(app);
app.enableShutdownHooks();
await app.listen(PORT, '127.0.0.1');
Logger.log(`Connect an MCP client to ${ORIGIN}/mcp`, 'TeaShop');
Logger.log('Sign in as "customer" with the password "green tea", or as "staff" with "black tea"', 'TeaShop');
