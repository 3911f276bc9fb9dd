import type { KoaContextWithOIDC as Context } from 'oidc-provider';
import { ignore } from '../../support/waiting.js';
import type { SignInParts } from '../sign-in.parts.js';
import { keepClient } from './adapters.js';
import { type Delegate, formIn, replaceForm } from './koa-request.js';

/** Exchanges a code or a refresh token, and keeps the grant alive. */
export async function issueTokens(context: Context, delegate: Delegate, parts: SignInParts): Promise<void> {
  replaceForm(context, asAuthorized(await formIn(context), parts));
  await delegate();
  const body = context.body as { error?: string; scope?: string; refresh_token?: string };
  const { RefreshToken: token } = context.oidc.entities;
  if (body.error || !token) return;

  const { grantId = '', clientId = '', accountId, rotations = 0 } = token;
  body.refresh_token = parts.refreshTokens.write({ grantId, rotations });
  if (!body.scope) delete body.scope;
  const renewed = keepClient(clientId, parts).then(() => parts.grants.renew(grantId, accountId, rotations));
  // The old refresh token is used up only by this last write. If that may have happened, the client needs the new one.
  await (rotations > 0 ? renewed.catch(ignore) : renewed);
}

/** A client may repeat the `resource` and the `scope` that it first asked with, so they get the same changes as then. */
function asAuthorized(form: URLSearchParams, parts: SignInParts): URLSearchParams {
  const [name, ...others] = form.getAll('resource');
  const resource = name && others.length === 0 && parts.resourceNamed(name);
  if (resource) form.set('resource', resource.url);
  const known = resource ? resource.scopes : parts.allScopes;
  const scopes = form
    .get('scope')
    ?.split(' ')
    .filter((scope) => known.includes(scope));
  if (scopes) form.set('scope', scopes.join(' '));
  return form;
}
