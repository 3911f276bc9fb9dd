import { bootstrapStdio } from 'nestjs-mcp-tools';
import { AppModule } from './app.module.js';
import { configure } from './configure.js';

await bootstrapStdio(AppModule, { configure, maxResultChars: 20_000 });
