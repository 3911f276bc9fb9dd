import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { McpConsoleModule } from 'nestjs-mcp-tools/console';
import { serve } from './app.js';

export const FROM_PAGE = { 'x-mcp-console': '1' };

/** An app with a console. `ask` sends any header, which `fetch` does not, and `read` asks as the page does. */
export async function serveConsole({ console: own, modules = [], at = '/mcp-console', ...options } = {}) {
  const app = await serve({ modules: [McpConsoleModule.forRoot(own), ...modules], ...options });
  const [, key] = /\?key=([\w-]+)/.exec(app.log.text()) ?? [];
  const ask = (query = '', { method = 'GET', headers, withKey = Boolean(key) } = {}) =>
    new Promise((resolve, reject) =>
      request(
        `${app.origin}${at}?${query}${withKey ? `&key=${key}` : ''}`,
        { method, headers, agent: false },
        async (response) =>
          resolve({ status: response.statusCode, headers: response.headers, text: await text(response) }),
      )
        .on('error', reject)
        .end(),
    );
  const read = async (part, query = '') =>
    JSON.parse((await ask(`part=${part}&${query}`, { headers: FROM_PAGE })).text);
  return { ...app, key, address: app.origin + at + (key ? `?key=${key}` : ''), ask, read };
}
