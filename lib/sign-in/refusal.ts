import { HttpException } from '@nestjs/common';

/** Why the sign-in turns a request down. A browser gets it as a page, a client as JSON, and the app as an exception. */
export class SignInRefusal extends HttpException {
  constructor(
    status: number,
    /** The `error` of OAuth. */
    readonly code: string,
    message: string,
    readonly more: { readonly retryAfterSeconds?: number; readonly backTo?: string } = {},
  ) {
    super(message, status);
  }

  get headers(): Record<string, string> {
    const { retryAfterSeconds } = this.more;
    return retryAfterSeconds ? { 'retry-after': String(retryAfterSeconds) } : {};
  }
}

/** No client takes this code for a reason to drop its tokens. */
export function unavailable(
  message = 'Signing in is not possible at the moment. Try again shortly.',
): SignInRefusal {
  return new SignInRefusal(503, 'temporarily_unavailable', message, { retryAfterSeconds: 5 });
}

/** An error of `oidc-provider` about a client's request, for the page that the user gets. `backTo` takes it to the client. */
export function invalidRequest(
  status: number,
  { error = '', error_description: description = error }: { error?: string; error_description?: string },
  backTo?: string,
): SignInRefusal {
  const message = `The app that you came from has sent a request that is not valid: ${description}.`;
  return new SignInRefusal(status, error, message, { backTo });
}
