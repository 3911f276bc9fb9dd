import { Client, type ClientOptions, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import type { Catalog } from '../../lib/console/console.types.js';
import { isObject, parseJson } from '../../lib/support/json.js';
import type { HeaderList } from './headers.js';
import { freshTokenFor } from './sign-in.js';

const MAX_DETAIL = 300;

/** A proxy may have put a prefix before all of the app's paths, which shows in the page's own. */
export function urlOf(path: string, catalog: Catalog): string {
  const own = location.pathname.replace(/\/$/, '');
  const prefix = own.endsWith(catalog.path) ? own.slice(0, -catalog.path.length) : '';
  return location.origin + prefix + path;
}

export function hasParameters(path: string): boolean {
  return path.includes('/:');
}

/** The user's headers with the token of a sign-in. An `Authorization` that the user has set goes first. */
export function withToken(headers: HeaderList, token: string | undefined): HeaderList {
  const isSet = headers.some(([name]) => name.toLowerCase() === 'authorization');
  return token && !isSet ? [...headers, ['Authorization', `Bearer ${token}`]] : headers;
}

/** Does some work as an MCP client of an endpoint. It rejects with a sentence that says what the user can do. */
export async function withClient<Result>(
  url: string,
  headers: HeaderList,
  options: ClientOptions,
  work: (client: Client) => Promise<Result>,
): Promise<Result> {
  // The SDK words a failed request in many ways, by the step that it was in.
  let refusal: string | undefined;
  const watched: typeof fetch = async (address, init) => {
    refusal = undefined;
    const all = withToken([...new Headers(init?.headers)], await freshTokenFor(url));
    const response = await fetch(address, { ...init, headers: [...all] }).catch((error: Error) => {
      if (error.name !== 'AbortError')
        refusal = 'The endpoint does not answer. Check that the app is running.';
      throw error;
    });
    if (!response.ok) refusal = await explain(response.clone());
    return response;
  };
  const client = new Client(
    { name: 'mcp-console', version: '1' },
    { ...options, versionNegotiation: { mode: { pin: '2026-07-28' } } },
  );
  try {
    await client.connect(
      new StreamableHTTPClientTransport(new URL(url), {
        requestInit: { headers: [...headers] },
        fetch: watched,
      }),
    );
    return await work(client);
  } catch (cause) {
    throw refusal ? new Error(refusal, { cause }) : cause;
  } finally {
    void client.close();
  }
}

async function explain(response: Response): Promise<string> {
  const { status, headers } = response;
  const body = parseJson(await response.text());
  const said =
    isObject(body) &&
    (body.error_description ?? body.message ?? (isObject(body.error) && body.error.message));
  const detail = typeof said === 'string' ? `: ${said.slice(0, MAX_DETAIL).replace(/\.$/, '')}` : '';
  const challenge = headers.get('www-authenticate') ?? '';
  const scopes = /scope="([^"]+)"/.exec(challenge)?.[1];
  const token = scopes ? `a token with the scopes "${scopes}"` : 'a valid token';
  const fix = challenge.includes('resource_metadata=')
    ? `Sign in to get ${token}, or set one under Headers.`
    : `Set ${token} under Headers.`;
  const isAboutToken = status === 401 || (status === 403 && !/server\.allowed/.test(detail));
  return `The endpoint answers with status ${status}${detail}. ${isAboutToken ? fix : ''}`.trim();
}
