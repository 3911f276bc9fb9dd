import { AppModule } from './app.module.js';
import { serveAndCall } from './serve-and-call.js';

void serveAndCall(AppModule);
