import { shellWord } from '../try/request.js';

export interface HostConfig {
  readonly host: string;
  /** Where the text goes. */
  readonly place: string;
  readonly text: string;
}

/** What connects each of the common hosts. Of the user's headers it has only the names, since such files get shared. */
export function hostConfigs(appName: string, url: string, headerNames: readonly string[]): HostConfig[] {
  const name = appName.replace(/[^\w-]+/g, '-').replace(/^-+|-+$/g, '') || 'app';
  const pairs = headerNames.map((header) => [header, 'YOUR_VALUE'] as const);
  const headers = pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
  const flags = pairs.flatMap((pair) => ['--header', pair.join(': ')]);
  const json = (key: string, entry: object): string => JSON.stringify({ [key]: { [name]: entry } }, null, 2);
  const command = (...words: string[]): string =>
    words.map((word) => (/^[\w@/:.-]+$/.test(word) ? word : shellWord(word))).join(' ');
  const toml = pairs.map(([header, value]) => `${JSON.stringify(header)} = "${value}"`).join(', ');
  return [
    {
      host: 'Claude Code',
      place: 'In a terminal',
      text: command('claude', 'mcp', 'add', '--transport', 'http', name, url, ...flags),
    },
    { host: 'VS Code', place: '.vscode/mcp.json', text: json('servers', { type: 'http', url, headers }) },
    { host: 'Cursor', place: '.cursor/mcp.json', text: json('mcpServers', { url, headers }) },
    {
      host: 'Claude Desktop',
      place: 'claude_desktop_config.json',
      text: json('mcpServers', { command: 'npx', args: ['-y', 'mcp-remote', url, ...flags] }),
    },
    {
      host: 'Codex',
      place: '~/.codex/config.toml',
      text: `[mcp_servers.${name}]\nurl = ${JSON.stringify(url)}${toml && `\nhttp_headers = { ${toml} }`}`,
    },
    {
      host: 'Gemini CLI',
      place: '.gemini/settings.json',
      text: json('mcpServers', { httpUrl: url, headers }),
    },
  ];
}
