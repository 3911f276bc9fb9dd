import { once } from 'node:events';
import { createServer } from 'node:http';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as V1Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as V1Http } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { afterTest } from './cleanup.js';
import { MODERN, textOf } from './clients.js';

/**
 * An assistant on a real SDK client, with a callback on loopback. Whenever the SDK wants the user to sign in, `askUser`
 * gets the link, and the step that needed it is done again.
 */
export async function startHost(kind, url, askUser, { clientMetadataUrl } = {}) {
  const server = createServer((request, response) => {
    response.end('Connected');
    if (request.url.startsWith('/callback'))
      server.emit('answer', new URLSearchParams(request.url.split('?')[1]));
  }).listen(0, '127.0.0.1');
  afterTest(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const redirectUrl = `http://127.0.0.1:${server.address().port}/callback`;

  const kept = {};
  const keep = (name) => (value) => void (kept[name] = value);
  const authProvider = {
    redirectUrl,
    clientMetadataUrl,
    sdkLogger: { warn() {} },
    clientMetadata: {
      client_name: 'Test assistant',
      redirect_uris: [redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      token_endpoint_auth_method: 'none',
    },
    clientInformation: () => kept.client,
    saveClientInformation: keep('client'),
    tokens: () => kept.tokens,
    saveTokens: keep('tokens'),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep('verifier'),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep('discovery'),
    redirectToAuthorization: keep('link'),
    invalidateCredentials: (what) =>
      (what === 'all' ? ['tokens', 'client'] : [what]).forEach((name) => delete kept[name]),
  };

  const isV1 = kind === 'v1';
  async function call(name, args = {}) {
    const info = { name: 'host', version: '1' };
    const versionNegotiation = { mode: kind === 'modern' ? { pin: MODERN } : 'legacy' };
    const client = isV1 ? new V1Client(info) : new Client(info, { versionNegotiation });
    const transport = new (isV1 ? V1Http : StreamableHTTPClientTransport)(new URL(url), { authProvider });
    try {
      await client.connect(transport);
      return textOf(await client.callTool({ name, arguments: args }));
    } catch (error) {
      const { link } = kept;
      if (!link) throw error;
      delete kept.link;
      host.signIns++;
      const [[answer]] = await Promise.all([once(server, 'answer'), askUser(link.href)]);
      await transport.finishAuth(isV1 ? answer.get('code') : answer);
      return await call(name, args);
    } finally {
      await client.close();
    }
  }
  const host = {
    call,
    kept,
    signIns: 0,
    expireToken: () => (kept.tokens = { ...kept.tokens, access_token: 'expired' }),
  };
  return host;
}
