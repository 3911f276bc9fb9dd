/**
 * A request for a caller that has none, or only parts of one, such as `{ user }`. It has no `ip`, so a guard
 * that trusts some addresses does not trust it.
 */
export function standInRequest(given: object = {}): object {
  const request = {
    method: 'POST',
    url: '/',
    originalUrl: '/',
    headers: {} as Record<string, unknown>,
    query: {},
    params: {},
    get: (name: string): unknown => request.headers[name.toLowerCase()],
    header: (name: string): unknown => request.get(name),
    ...given,
  };
  return request;
}
