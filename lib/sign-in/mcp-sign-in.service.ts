import type { SignInGrant } from './grants.js';
import type { SignInRequest } from './sign-in-requests.js';
import { subjectOf, type UserId } from './sign-in.options.js';
import type { SignInParts } from './sign-in.parts.js';

/**
 * For the app's own consent page, and for a page of connected apps. Its methods reject with an `HttpException`: 404 for a
 * sign-in that has expired, and 503 while the store is away.
 */
export class McpSignIn {
  /** @internal */
  constructor(private readonly parts: () => SignInParts) {}

  /** What the sign-in with this id asks for. The id is the `request` in the query of `consentUrl`. */
  async describe(id: string): Promise<SignInRequest> {
    return (await this.parts().requests.get(id)).asks;
  }

  /**
   * Resolves to the URL to send the user's browser to, within two minutes. Nothing is granted until the
   * browser that began the sign-in opens it. So somebody who begins a sign-in and sends the link to another
   * user gets nothing.
   */
  async approve(id: string, { userId }: { userId: UserId }): Promise<string> {
    return this.answer(id, requiredSubject(userId));
  }

  /** Like `approve`. The client is told that the user has said no. */
  async deny(id: string): Promise<string> {
    return this.answer(id, undefined);
  }

  /** The clients that a user has connected, the oldest first. A client on several devices is listed once. */
  async grants(userId: UserId): Promise<SignInGrant[]> {
    return this.parts().grants.byClient(requiredSubject(userId));
  }

  /**
   * Disconnects one of a user's clients, or all. Their tokens stop working at once, and their calls, jobs and
   * streams end. A replica without `server.bus` ends the calls and jobs within about two seconds, and the
   * streams within a minute.
   */
  async revoke(userId: UserId, grantId?: string): Promise<void> {
    await this.parts().grants.revoke(requiredSubject(userId), grantId);
  }

  private async answer(id: string, subject: string | undefined): Promise<string> {
    const { requests } = this.parts();
    await requests.get(id);
    return requests.answerUrl(id, subject);
  }
}

function requiredSubject(userId: unknown): string {
  const subject = subjectOf(userId, 'userId');
  if (subject === undefined) throw new TypeError('McpSignIn needs the id of a user, and userId is empty.');
  return subject;
}
