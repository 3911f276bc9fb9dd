import type { AsyncLocalStorage } from 'node:async_hooks';
import type { RequestListener } from 'node:http';
import type { SignInParts } from '../sign-in.parts.js';
import { createProvider } from './provider.js';
import { SignInRoutes } from './routes.js';

/** The requests that `oidc-provider` is working on, for all apps of the process. */
let running = 0;

/** Loads `oidc-provider`, and gives what answers the requests to `PATHS`. */
export async function createListener(parts: SignInParts): Promise<RequestListener> {
  const provider = await createProvider(await import('oidc-provider').catch(explainMissingPackage), parts);
  const answer = provider.use(new SignInRoutes(provider, parts).middleware as never).callback();
  const storage = await asyncStorage();
  return (request, response) => {
    running++;
    // Once it has been used, an `AsyncLocalStorage` slows down every promise of the app until it is disabled.
    void answer(request, response).finally(() => --running === 0 && storage?.disable());
  };
}

/** The storage in which `oidc-provider` keeps its request. It is private, and without it the app is only slower. */
async function asyncStorage(): Promise<AsyncLocalStorage<unknown> | undefined> {
  // @ts-expect-error -- the file has no types
  const file = await import('oidc-provider/lib/helpers/als.js').catch(() => undefined);
  return file?.default;
}

function explainMissingPackage(cause: NodeJS.ErrnoException): never {
  if (!cause.code?.endsWith('MODULE_NOT_FOUND')) throw cause;
  throw new Error('McpSignInModule needs a package. Run: npm install oidc-provider@~9.16.1', { cause });
}
