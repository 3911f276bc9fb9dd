import { bootstrapStdio } from 'nestjs-mcp-tools';
import { AppModule } from './app.module.js';

await bootstrapStdio(AppModule);
