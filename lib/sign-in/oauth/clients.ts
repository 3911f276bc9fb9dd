import type { Client, ClientMetadata, errors } from 'oidc-provider';
import { cut } from '../../support/text.js';
import { isLoopback } from '../addresses.js';
import type { SignInRequest } from '../sign-in-requests.js';
import type { SignInSettings } from '../sign-in.options.js';

const MAX_METADATA_LENGTH = 6000;
const MAX_NAME_LENGTH = 80;

/** What a client may say about itself. The rest is for OpenID Connect, and some of it would make us fetch a URL. */
const KEPT = [
  ...[
    'client_id',
    'client_id_issued_at',
    'client_secret',
    'client_secret_expires_at',
    'client_name',
    'redirect_uris',
  ],
  ...[
    'token_endpoint_auth_method',
    'token_endpoint_auth_methods_supported',
    'token_endpoint_auth_signing_alg',
  ],
  ...['jwks', 'jwks_uri'],
];

/**
 * Changes a client's metadata, wherever it comes from, to the one kind of client that is served. Hosts register with
 * scopes that change with the app's tools, or leave out the refresh grant or their application type.
 */
export function fitMetadata(metadata: ClientMetadata, Invalid: typeof errors.InvalidClientMetadata): void {
  for (const name of Object.keys(metadata)) if (!KEPT.includes(name)) delete metadata[name];
  if (JSON.stringify(metadata).length > MAX_METADATA_LENGTH)
    throw new Invalid(`the metadata is longer than ${MAX_METADATA_LENGTH} characters`);
  const isWeb = [metadata.redirect_uris].flat().every((uri) => /^https:/i.test(String(uri)));
  Object.assign(metadata, {
    // A native client may redirect to a scheme of its own and to any port on loopback, and to no other http address.
    application_type: isWeb ? 'web' : 'native',
    grant_types: ['authorization_code', 'refresh_token'],
    response_types: ['code'],
  });
}

export function metadataOfKnown({ clients = [] }: SignInSettings): ClientMetadata[] {
  return clients.map(({ clientId, clientSecret, name, redirectUris }) => ({
    client_id: clientId,
    client_name: name,
    redirect_uris: [...redirectUris],
    ...(clientSecret ? { client_secret: clientSecret } : { token_endpoint_auth_method: 'none' }),
  }));
}

/** A client as its user sees it. Control characters could turn the text around its name into something else. */
export function shownClient({ clientId: id, clientName = '' }: Client): SignInRequest['client'] {
  const name =
    cut(clientName.replace(/[\p{C}\s]+/gu, ' ').trim(), MAX_NAME_LENGTH) || 'An app without a name';
  return id.startsWith('https://') ? { id, name, host: new URL(id).host } : { id, name };
}

/**
 * The `fetch` for a client's metadata document and keys. `oidc-provider` passes a dispatcher that refuses private
 * addresses. An app that is itself on loopback, and so in development, may fetch from there too.
 */
export function fetchForClients(
  origin: string,
): (url: string | URL | Request, init?: RequestInit) => Promise<Response> {
  return async (url, { dispatcher, ...init } = {}) => {
    const isLocal = isLoopback(new URL(origin)) && isLoopback(new URL(String(url)));
    if (!dispatcher && !isLocal) throw new Error('Private addresses cannot be told from others here.');
    return fetch(url, { ...init, redirect: 'manual', ...(!isLocal && { dispatcher }) });
  };
}
