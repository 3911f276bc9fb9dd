import { clientErrorStatus } from '../call/failure.js';
import type { NodeRequest } from '../nest/first-middleware.js';
import { isObject } from '../support/json.js';
import { traceOf } from '../support/log.js';
import { sleep } from '../support/waiting.js';
import { addressOf, type Attempt } from './attempts.js';
import { type Page, redirect } from './pages.js';
import { SignInRefusal, unavailable } from './refusal.js';
import type { SignInParts } from './sign-in.parts.js';
import { subjectOf } from './sign-in.options.js';

/** A failure takes at least this long. An app is often quicker to refuse a name that it does not know. */
const FAILURE_MS = 600;
const FAULT = Symbol('checkPassword has failed');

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
    const forName: Attempt[] = [
      ['wrong passwords for a name from an address', `${address} ${name}`],
      ['wrong passwords for a name', name],
    ];
    const counted: Attempt[] = [...forName, ['wrong passwords from an address', address]];
    await attempts.count(...counted);

    const startedAt = performance.now();
    const outcome = username && password && (await this.check(username, password, request));
    if (outcome && outcome !== FAULT) {
      await attempts.giveBack(...counted);
      return outcome;
    }
    // An outage of the app's must not lock its users out.
    if (outcome === FAULT) await attempts.giveBack(...forName);
    await sleep(Math.max(FAILURE_MS - (performance.now() - startedAt), 0));
    throw outcome === FAULT
      ? unavailable()
      : new SignInRefusal(400, 'access_denied', 'The username or the password is wrong.');
  }

  private async check(
    username: string,
    password: string,
    request: NodeRequest,
  ): Promise<string | undefined | typeof FAULT> {
    const { settings, log } = this.parts;
    try {
      return subjectOf(
        await settings.checkPassword?.(username, password, request),
        'What checkPassword gives',
      );
    } catch (error) {
      // Most apps' own login throws for a wrong password, in words that may tell whether the user exists.
      // So does the `findOneOrFail` of TypeORM or MikroORM.
      if (clientErrorStatus(error) || (isObject(error) && /NotFound/.test(String(error.name))))
        return undefined;
      log.error('checkPassword failed', traceOf(error).replaceAll(password, '[password]'));
      return FAULT;
    }
  }
}
