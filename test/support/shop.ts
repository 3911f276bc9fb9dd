import { jest } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import { McpSignIn } from 'nestjs-mcp-tools/sign-in';
import { shopWithLogin } from '../fixtures/shop-with-login.js';
import { adapterFor, recordingLogger, startListening } from './app.js';
import { afterTest } from './cleanup.js';
import { post, requestOf } from './clients.js';
import { bearer } from './oauth-by-hand.js';
import { freePort } from './processes.js';

// On Node 20 it warns as it loads.
const warnings = jest.spyOn(console, 'warn').mockImplementation(() => {});
await import('oidc-provider');
warnings.mockRestore();

/** Boots a module as `main.ts` does. On Fastify, a testing module has its hooks in another order. */
export async function listen(metadata, { platform = 'express', port = 0, main } = {}) {
  const log = recordingLogger();
  const adapter = [adapterFor(platform) ?? []].flat();
  const app = await NestFactory.create({ module: class App {}, ...metadata }, ...adapter, {
    logger: log,
    abortOnError: false,
    forceCloseConnections: true,
  });
  return { log, ...(await startListening(app, port, main)) };
}

export async function openShop({ platform, main, port, ...options } = {}) {
  port ??= await freePort();
  const shop = await listen(shopWithLogin({ url: `http://127.0.0.1:${port}`, ...options }), {
    platform,
    port,
    main,
  });
  return { ...shop, port, signIn: shop.app.get(McpSignIn), call: (...given) => callWith(shop.url, ...given) };
}

/** The text of a tool's result, or the status of a refusal. */
export async function callWith(url, tokens, name = 'orders_mine', args = {}, era = 'modern') {
  const request = requestOf(era, 'tools/call', { name, arguments: args });
  const { status, message } = await post(url, request, { headers: bearer(tokens) });
  return status === 200 ? message.result.content[0]?.text : status;
}

/** Moves this process's `Date.now` ahead, until the test ends. */
export function skipTime(ms) {
  const { now } = Date;
  Date.now = () => now() + ms;
  afterTest(() => (Date.now = now));
}
