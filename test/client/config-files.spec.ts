import { join } from 'node:path';
import { readMcpServers } from 'nestjs-mcp-tools';
import { afterTest, folderWith } from '../support/cleanup.js';

const read = (content) => readMcpServers(join(folderWith({ 'mcp.json': content }), 'mcp.json'));
const one = (entry) => read(JSON.stringify({ mcpServers: { shop: entry } })).shop;

beforeEach(() => {
  process.env.SHOP_KEY = 'hunter2';
  afterTest(() => delete process.env.SHOP_KEY);
});

describe('readMcpServers', () => {
  const text = `// Saved by an editor
    { "theme": "dark", "servers": {
      "notes": { "type": "stdio", "command": "uvx", "args": ["notes", "C:\\\\Mes thés", 8080], "env": { "DEBUG": true }, "autoApprove": [] },
      "shop": { "type": "streamable-http", "serverUrl": "https://shop.example/mcp", "headers": { "X-Key": "\${env:SHOP_KEY}" }, },
      "feed": { "transport": "SSE", "url": "\${FEED_URL:-https://feed.example/sse}" }, /* old */
      "off": { "command": "\${UNSET}", "disabled": true },
    } }`;
  const utf16 = (content) => Buffer.from(content, 'utf16le');

  it.each([
    ['UTF-8', text],
    ['a byte order mark and CRLF', `\uFEFF${text.replaceAll('\n', '\r\n')}`],
    ['UTF-16', utf16(`\uFEFF${text}`)],
    ['big-endian UTF-16', utf16(`\uFEFF${text}`).swap16()],
  ])('reads a file in %s', (_form, content) => {
    expect(read(content)).toEqual({
      notes: { command: 'uvx', args: ['notes', 'C:\\Mes thés', '8080'], env: { DEBUG: 'true' } },
      shop: { type: 'http', url: 'https://shop.example/mcp', headers: { 'X-Key': 'hunter2' } },
      feed: { type: 'sse', url: 'https://feed.example/sse' },
    });
  });

  it('refuses a file in UTF-16 without a mark', () => {
    expect(() => read(utf16(text))).toThrow(/nor UTF-16 with a byte order mark. Save it as UTF-8/);
  });

  it("keeps a variable's value as text", () => {
    process.env.SHOP_KEY = '", "x": "${HOME} $& $(id)';
    expect(one({ command: 'shop', args: ['${SHOP_KEY}'] }).args).toEqual([process.env.SHOP_KEY]);
  });

  it('fills in a default that holds a variable, only if it is needed', () => {
    const args = ['${UNSET:-${SHOP_KEY}/data}', '${SHOP_KEY:-${UNSET}/data}', '{"key":"${SHOP_KEY}"}'];
    expect(one({ command: 'shop', args }).args).toEqual(['hunter2/data', 'hunter2', '{"key":"hunter2"}']);
  });

  it("keeps this package's own options", () => {
    expect(one({ command: 'shop', exclude: ['drop*'] })).toEqual({ command: 'shop', exclude: ['drop*'] });
  });

  it.each([
    [{ command: '${UNSET}' }, 'the variable UNSET is not set'],
    [{ command: '${A:-${B:-${C}}}' }, 'a ${…} is not closed, or is nested more than once'],
    [{ command: 'x', env: { KEY: '${input:key}' } }, 'only an editor can fill in ${input:key}'],
    [{ command: 'x', url: 'https://shop.example/${SHOP_KEY}' }, 'it has both command and url'],
    [{ args: ['${SHOP_KEY}'] }, 'it has neither command nor url'],
    [{ url: '${SHOP_KEY}' }, 'url: expected an http or https URL'],
    [{ url: 'https://shop.example', headers: { Key: 'a\n${SHOP_KEY}' } }, 'the header "Key" has a character'],
    [{ url: 'https://shop.example', type: 'ws' }, 'its type is not known'],
  ])('names the file, the server and the cause, and no secret (%#)', (entry, cause) => {
    expect(() => one(entry)).toThrow(`mcp.json: server "shop": ${cause}`);
    expect(() => one(entry)).not.toThrow(/hunter2/);
  });

  it('gives the line and column of broken JSON, and not the text', () => {
    expect(() => read('{\r\n  "key": hunter2 }')).toThrow(/mcp.json: broken JSON at line 2, column 10.$/);
  });
});
