import type { PlatformRequest } from '../server/http/exchange.js';
import { withQuery } from './addresses.js';
import { type Page, redirect } from './pages.js';
import { SignInRefusal } from './refusal.js';
import type { SignInParts } from './sign-in.parts.js';
import { subjectOf } from './sign-in.options.js';

/**
 * The way with `userId`: a consent page behind the app's session. That page is only ever fetched, so no CSRF check
 * stands in its way. Its form is posted to `decide`, which sends the browser back to it. So the app is asked again who
 * the user is at the moment of the consent.
 */
export class SessionStep {
  constructor(private readonly parts: SignInParts) {}

  /** Answers a request that has passed the app's middleware and guards. */
  async show(request: PlatformRequest): Promise<Page> {
    const { requests, pages } = this.parts;
    const { id, allowed } = this.queryOf(request);
    const { asks } = await requests.getOwn(id, request.headers);
    const subject = await this.subjectIn(request);
    if (!subject) return this.toLogin(id);
    const isAllowed = allowed !== null && requests.readTicket('allowed', id, allowed) === subject;
    return isAllowed
      ? redirect(requests.answerUrl(id, subject))
      : pages.consent(id, asks, requests.ticket('shown', id, subject));
  }

  /** Answers a request that the app's guards have refused with this status. */
  async refuse(request: PlatformRequest, status: number): Promise<Page> {
    // A guard that returns false makes a 403 of a missing session too. With a user, the login would send them right back.
    const hasNoUser = status === 403 && !(await this.subjectIn(request).catch(() => undefined));
    if (status === 401 || hasNoUser) return this.toLogin(this.queryOf(request).id);
    const why = status === 403 ? 'Your account may not connect an app.' : 'Try again shortly.';
    throw new SignInRefusal(status, 'access_denied', `The app has refused this page. ${why}`);
  }

  async decide(id: string, request: Pick<PlatformRequest, 'headers'>, form: URLSearchParams): Promise<Page> {
    const { requests } = this.parts;
    await requests.getOwn(id, request.headers);
    const subject = requests.readTicket('shown', id, form.get('ticket'));
    if (form.has('deny')) return redirect(requests.answerUrl(id, undefined));
    return redirect(this.parts.consentUrl({ request: id, allowed: requests.ticket('allowed', id, subject) }));
  }

  private async subjectIn(request: PlatformRequest & { user?: unknown }): Promise<string | undefined> {
    const ask = async (): Promise<unknown> => this.parts.settings.userId?.(request);
    // `request.user.id` throws for a visitor whom no guard has stopped.
    const found = await ask().catch((error: Error) =>
      error.name === 'TypeError' && !request.user ? undefined : Promise.reject(error),
    );
    return subjectOf(found, 'What userId gives');
  }

  private queryOf({ url, originalUrl = url }: PlatformRequest): { id: string; allowed: string | null } {
    const query = new URLSearchParams(originalUrl.split('?')[1]);
    return { id: query.get('request') ?? '', allowed: query.get('allowed') };
  }

  private toLogin(id: string): Page {
    const { url, loginUrl } = this.parts.settings;
    if (!loginUrl)
      throw new SignInRefusal(403, 'login_required', 'Sign in to the app, and then load this page again.');
    const page = this.parts.consentUrl({ request: id });
    // A login page should follow only a path of its own site, so that is what it gets where it can.
    const returnTo = new URL(loginUrl, url).origin === url ? page.slice(url.length) : page;
    return redirect(withQuery(loginUrl, url, { returnTo }));
  }
}
