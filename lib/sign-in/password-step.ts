import { clientErrorStatus } from '../call/failure.js';
import type { NodeRequest } from '../nest/first-middleware.js';
import { traceOf } from '../support/log.js';
import { sleep } from '../support/waiting.js';
import { addressOf, type Attempt } from './attempts.js';
import { type Page, redirect } from './pages.js';
import { SignInRefusal, unavailable } from './refusal.js';
import type { SignInParts } from './sign-in.parts.js';
import { subjectOf } from './sign-in.options.js';

/** A failure takes at least this long. An app is often quicker to refuse a name that it does not know. */
const FAILURE_MS = 600;

/** The way with `checkPassword`: one page that asks for the consent and the password. */
export class PasswordStep {
  constructor(private readonly parts: SignInParts) {}

  /** `form` is missing for a GET. */
  async answer(id: string, request: NodeRequest, form?: URLSearchParams): Promise<Page> {
    const { requests, pages } = this.parts;
    const { asks } = await requests.getOwn(id, request.headers);
    if (!form) return pages.password(id, asks);
    if (form.has('deny')) return redirect(requests.answerUrl(id, undefined));

    const username = form.get('username')?.trim() ?? '';
    try {
      return redirect(
        requests.answerUrl(id, await this.signIn(username, form.get('password') ?? '', request)),
      );
    } catch (refusal) {
      if (refusal instanceof SignInRefusal) return pages.password(id, asks, { username, refusal });
      throw refusal;
    }
  }

  /** An attempt is counted before the check, or many that are sent at once would all get in under the limit. */
  private async signIn(username: string, password: string, request: NodeRequest): Promise<string> {
    const { attempts } = this.parts;
    // Databases find a name whatever its case or accents.
    const name = username
      .normalize('NFKD')
      .replace(/[\p{M}\p{C}\s]/gu, '')
      .toLowerCase();
    const address = addressOf(request);
    const counted: Attempt[] = [
      ['wrong passwords for a name from an address', `${address} ${name}`],
      ['wrong passwords from an address', address],
      ['wrong passwords for a name', name],
    ];
    await attempts.count(...counted);

    const startedAt = performance.now();
    const subject = username && password && (await this.check(username, password, request));
    if (subject) {
      await attempts.giveBack(...counted);
      return subject;
    }
    await sleep(Math.max(FAILURE_MS - (performance.now() - startedAt), 0));
    throw new SignInRefusal(400, 'access_denied', 'The username or the password is wrong.');
  }

  private async check(username: string, password: string, request: NodeRequest): Promise<string | undefined> {
    const { settings, log } = this.parts;
    try {
      return subjectOf(
        await settings.checkPassword?.(username, password, request),
        'What checkPassword gives',
      );
    } catch (error) {
      // Most apps' own login throws for a wrong password, in words that may tell whether the user exists.
      if (clientErrorStatus(error)) return undefined;
      log.error('checkPassword failed', traceOf(error).replaceAll(password, '[password]'));
      throw unavailable();
    }
  }
}
