const SECRET_NAME =
  /authoriz|authenticat|auth$|cookie|sess|sid$|key|token|refresh|secret|passw|credential|signature|jwt|assertion|csrf|xsrf/i;

/** Whether a header, a cookie, a parameter or a field is named like one that holds a credential. */
export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name) && !/^idempotency-key$/i.test(name);
}

/** The secrets in a header: its value without a scheme such as `Bearer`, and for `Basic` also the decoded password. */
export function secretsInHeader(value: string): string[] {
  const bare = value.replace(/^(Bearer|Basic|DPoP|Token|ApiKey) /i, '');
  if (!/^Basic /i.test(value)) return [bare];
  const userAndPassword = Buffer.from(bare, 'base64').toString();
  return [bare, userAndPassword.replace(/^[^:]*:/, '')];
}

/** The names and values in a `Cookie` header. */
export function cookiesIn(header: string): [name: string, value: string][] {
  return header
    .split(/;\s*/)
    .map((pair) => [pair.split('=', 1)[0] as string, pair.slice(pair.indexOf('=') + 1)]);
}
