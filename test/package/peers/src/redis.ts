import assert from 'node:assert/strict';
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { after, before, it } from 'node:test';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { NestFactory } from '@nestjs/core';
import { defineTool, McpToolsModule, textOf } from 'nestjs-mcp-tools';
import { BullMqQueue } from 'nestjs-mcp-tools/bullmq';
import { RedisBus, RedisStore } from 'nestjs-mcp-tools/redis';
import { McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { answer, connect, freePort, serveShop } from './support.js';

let port: number;
let redis: ChildProcessWithoutNullStreams;

before(async () => {
  port = await freePort();
  redis = spawn('redis-server', ['--port', String(port), '--bind', '127.0.0.1', '--save', '']);
  await new Promise((resolve, reject) => {
    redis.on('error', reject).on('exit', () => reject(new Error('redis-server has ended.')));
    redis.stdout.on('data', (text) => /Ready to accept/.test(text) && resolve(undefined));
  });
});
after(() => redis.kill());

it('runs a task on BullMQ', async (test) => {
  const { registry } = await serveShop(test, {
    tools: [defineTool({ name: 'report', task: true, execute: () => 'done' })],
    tasks: { queue: new BullMqQueue({ connection: { host: '127.0.0.1', port } }) },
    server: { stateSecret: 'a secret of more than thirty-two characters' },
  });
  assert.equal(textOf(await registry.call('report', {}, { timeoutMs: 30_000 })), 'done');
});

it('carries a message from one bus to another through Redis', async (test) => {
  const sender = new RedisBus(`redis://127.0.0.1:${port}`);
  const receiver = new RedisBus({ host: '127.0.0.1', port });
  test.after(() => Promise.all([sender.close(), receiver.close()]));

  const heard = new EventEmitter();
  await receiver.subscribe((message) => heard.emit('message', message));
  await sender.subscribe(() => {});
  sender.publish('hello');
  assert.deepEqual(await once(heard, 'message', { signal: AbortSignal.timeout(30_000) }), ['hello']);
});

it('signs a user in, with its records in Redis', async (test) => {
  const appPort = await freePort();
  const [url, redirect_uri, code_verifier] = [
    `http://127.0.0.1:${appPort}`,
    'http://127.0.0.1/back',
    'v'.repeat(43),
  ];
  const imports = [
    McpToolsModule.forRoot({
      basePackages: false,
      tools: [defineTool({ name: 'me', execute: (_input, { request }) => request.user })],
      store: new RedisStore({ host: '127.0.0.1', port }),
      server: {
        stateSecret: 'a secret of more than thirty-two characters',
        actAs: ({ subject }) => ({ user: subject }),
      },
    }),
    McpSignInModule.forRoot({
      url,
      checkPassword: (name) => name,
      clients: [{ clientId: 'host', name: 'Host', redirectUris: [redirect_uri] }],
    }),
  ];
  const app = await NestFactory.create(
    { module: class App {}, imports },
    { logger: false, abortOnError: false, forceCloseConnections: true },
  );
  test.after(() => app.close());
  await app.listen(appPort, '127.0.0.1');

  let cookie = '';
  const visit = async (address: string, form?: Record<string, string>) => {
    const posted = form && { method: 'POST', body: new URLSearchParams(form) };
    const response = await fetch(address, { redirect: 'manual', headers: { cookie }, ...posted });
    cookie ||= response.headers.getSetCookie()[0].split(';')[0];
    return response.headers.get('location') ?? response.text();
  };
  const challenge = {
    code_challenge: hash('sha256', code_verifier, 'base64url'),
    code_challenge_method: 'S256',
  };
  const form = await visit(
    `${url}/mcp-sign-in/authorize?${new URLSearchParams({ client_id: 'host', response_type: 'code', ...challenge })}`,
  );
  const back = await visit(await visit(form, { username: 'ann', password: 'any' }));
  const code = new URL(back).searchParams.get('code') ?? '';
  const tokens = await visit(`${url}/mcp-sign-in/token`, {
    grant_type: 'authorization_code',
    client_id: 'host',
    code,
    code_verifier,
  });
  const requestInit = { headers: { authorization: `Bearer ${JSON.parse(tokens).access_token}` } };
  const client = await connect(
    test,
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }),
  );
  assert.equal(await answer(client, 'me'), 'ann');
});
