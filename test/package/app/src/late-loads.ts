// Uses each feature whose code or packages are loaded late. A bundler that misses one fails only when it is used.
import { strict as assert } from 'node:assert';
import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  defineTool,
  EnableTool,
  JwksVerifier,
  McpToolsModule,
  readMcpServers,
  Resource,
  textOf,
  ToolRegistry,
} from 'nestjs-mcp-tools';

const ISSUER = 'http://localhost/issuer';
const RESOURCE = 'http://localhost/mcp';
const { publicKey, privateKey } = generateKeyPairSync('ed25519');
const logger: 'error'[] = ['error'];

@Controller()
class KeysController {
  @Get('keys')
  keys() {
    return { keys: [publicKey.export({ format: 'jwk' })] };
  }
}

@Module({ controllers: [KeysController] })
class IssuerModule {}

@EnableTool()
class Manual {
  @Resource({ uri: 'doc://manual', description: 'The manual' })
  manual() {
    return 'Read me';
  }
}

function accessToken() {
  const claims = {
    iss: ISSUER,
    aud: RESOURCE,
    sub: 'ann',
    client_id: 'test',
    exp: Math.floor(Date.now() / 1000) + 600,
  };
  const signed = [{ alg: 'EdDSA' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${signed}.${sign(null, Buffer.from(signed), privateKey).toString('base64url')}`;
}

async function serve(jwksUri: string) {
  const verifier = new JwksVerifier({ issuer: ISSUER, jwksUri });
  const tools = [
    defineTool({
      name: 'invite',
      description: 'Invites a guest',
      inputSchema: { type: 'object', properties: { email: { type: 'string', format: 'email' } } },
      execute: () => 'invited',
    }),
    defineTool({ name: 'report', description: 'Builds a report', task: true, execute: () => 'built' }),
  ];
  const mcp = McpToolsModule.forRoot({
    basePackages: false,
    tools,
    endpoints: [{ path: 'mcp', search: { always: ['report'] } }],
    server: { auth: { issuer: ISSUER, resource: RESOURCE, verifier } },
  });
  @Module({ imports: [mcp], providers: [Manual] })
  class ServerModule {}
  const app = await NestFactory.create(ServerModule, { logger });
  await app.listen(0, '127.0.0.1');
  return app;
}

export async function useLateLoads() {
  const issuer = await NestFactory.create(IssuerModule, { logger });
  await issuer.listen(0, '127.0.0.1');
  const server = await serve(`${await issuer.getUrl()}/keys`);
  const url = `${await server.getUrl()}/mcp`;
  const headers = { authorization: `Bearer ${accessToken()}` };

  const post = (more: object) =>
    fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...more },
      body: JSON.stringify({
        jsonrpc: '2.0',
        id: 1,
        method: 'resources/read',
        params: { uri: 'doc://manual' },
      }),
    });
  assert.equal((await post({})).status, 401);
  assert.match(await (await post(headers)).text(), /Read me/);

  writeFileSync('mcp.json', JSON.stringify({ mcpServers: { far: { type: 'http', url, headers } } }));
  @Module({
    imports: [McpToolsModule.forRoot({ basePackages: false, mcpServers: readMcpServers('mcp.json') })],
  })
  class ClientModule {}
  const client = await NestFactory.createApplicationContext(ClientModule, { logger });
  const call = async (name: string, input: Record<string, unknown>) =>
    textOf(await client.get(ToolRegistry).call(`far__${name}`, input));
  assert.equal(await call('report', {}), 'built');
  assert.match(await call('search_tools', { query: 'inviting guests' }), /"invite"/);
  assert.equal(
    await call('call_tool', { name: 'invite', arguments: { email: 'ann@shop.example' } }),
    'invited',
  );
  await assert.rejects(
    call('call_tool', { name: 'invite', arguments: { email: 'ann' } }),
    /must match format/,
  );

  for (const app of [client, server, issuer]) await app.close();
}
