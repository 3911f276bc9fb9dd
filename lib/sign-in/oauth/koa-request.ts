import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { KoaContextWithOIDC as Context } from 'oidc-provider';
import { SignInRefusal } from '../refusal.js';
import type { RequestState } from './adapters.js';

// What our routes do with a request that Koa has given them.

/** Hands the request to `oidc-provider`, with no cookie but this one. It rejects with what that could not handle. */
export type Delegate = (cookie?: string) => Promise<void>;

const MAX_FORM_BYTES = 16 * 1024;

/** No cookie passes between the browser and `oidc-provider`, which so never has a session. */
export async function delegateTo(
  next: () => Promise<unknown>,
  context: Context,
  cookie?: string,
): Promise<void> {
  context.req.headers.cookie = cookie;
  await next();
  context.remove('set-cookie');
  const { fault } = context.state as RequestState;
  if (fault) throw fault;
}

/** The id of the sign-in that a request is about. */
export function idIn(context: Context): string {
  return new URLSearchParams(context.querystring).get('request') ?? '';
}

/** The fields that one of our own pages has posted. */
export function ownFormIn(context: Context): Promise<URLSearchParams> {
  const [site, origin] = [context.get('sec-fetch-site'), context.get('origin')];
  if (site ? site === 'same-origin' : !origin || origin === context.URL.origin) return formIn(context);
  throw new SignInRefusal(403, 'access_denied', 'This form was sent from another site, so nothing was done.');
}

export async function formIn(context: Context): Promise<URLSearchParams> {
  const request: Context['req'] & { body?: Record<string, string> } = context.req;
  if (!context.is('urlencoded')) throw notAForm();
  // A server that wraps the app, as on a serverless platform, may have parsed it already.
  if (!request.readable) return new URLSearchParams(request.body);
  async function* withinLimit(): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > MAX_FORM_BYTES) throw notAForm();
      yield chunk;
    }
  }
  return new URLSearchParams(await text(withinLimit()).catch(() => Promise.reject(notAForm())));
}

function notAForm(): SignInRefusal {
  return new SignInRefusal(400, 'invalid_request', `Expected a form of at most ${MAX_FORM_BYTES} bytes.`);
}

/** Gives `oidc-provider` this form to read, in place of the one that was sent. */
export function replaceForm(context: Context, form: URLSearchParams): void {
  const { headers: sent, method, url, socket, ip } = context.req as Context['req'] & { ip?: string };
  const body = Buffer.from(form.toString());
  const headers = { ...sent, 'content-length': String(body.length) };
  const request = Object.assign(Readable.from([body], { objectMode: false }), {
    headers,
    method,
    url,
    socket,
    ip,
  });
  context.req = context.request.req = request as unknown as Context['req'];
}
