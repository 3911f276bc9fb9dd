import type { Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

/** Prints what the app's own endpoint answers. */
export async function serveAndCall(module: Type) {
  let link = '';
  const log = (line: string) => void (link = /^MCP console: (.*)/.exec(line)?.[1] ?? link);
  const app = await NestFactory.create(module, { logger: { log, warn: console.log, error: console.error } });
  let intercepted = 0;
  app.useGlobalInterceptors({ intercept: (_context, next) => (intercepted++, next.handle()) });
  await app.enableVersioning().listen(0, '127.0.0.1');
  const calls = [
    { name: 'greet', arguments: { name: 'ann' } },
    { name: 'echo_repeat', arguments: { times: 2, word: 'ha' } },
  ];
  for (const params of calls) {
    const response = await fetch(`${await app.getUrl()}/mcp`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }),
    });
    console.log(await response.text());
  }
  if (intercepted !== calls.length) throw new Error(`The interceptor ran ${intercepted} times.`);
  const script = await (await fetch(`${await app.getUrl()}${link}&part=script`)).text();
  if (!script.includes('Copy as curl')) throw new Error(`The console has no script: ${script.slice(0, 200)}`);
  await app.close();
}
