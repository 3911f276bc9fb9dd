// How to tell a credential from other text, and how to take one out of a text.

/** A shorter value is not treated as a credential, since it would also match ordinary text. */
export const MIN_SECRET_LENGTH = 8;
const LOOKS_RANDOM = /^(?=.*\d)(?=.*[a-z])[^\s@]{24,}$/i;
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

/** The values of cookies that look secret. Others, such as the last tenant, may rightly appear elsewhere in the request. */
export function secretCookies<Value>(cookies: [string, Value][]): Value[] {
  return cookies.flatMap(([name, value]) =>
    isSecretName(name) || LOOKS_RANDOM.test(String(value)) ? [value] : [],
  );
}

/** Replaces secrets with `label`, also in their JSON and URL forms. It skips short ones, which would match words. */
export function withoutSecrets(text: string, values: readonly (string | undefined)[], label: string): string {
  if (text.length < MIN_SECRET_LENGTH) return text;
  const forms = values
    .flatMap((value = '') => (value.length >= MIN_SECRET_LENGTH ? formsOf(value) : []))
    // One secret may be a part of another, whose rest would then stay.
    .sort((first, second) => second.length - first.length);
  return forms.reduce((rest, form) => rest.replaceAll(form, label), text);
}

/** As `withoutSecrets`, for a body in any encoding that keeps ASCII as it is. */
export function bytesWithoutSecrets(bytes: Buffer, secrets: readonly string[], label: string): Buffer {
  // Some JSON writers escape `/`, `+` or `=`.
  const mayBeEscaped = secrets.some((secret) => /[^\w.-]/.test(secret));
  if (!mayBeEscaped && !secrets.some((secret) => bytes.includes(secret))) return bytes;
  const text = bytes.toString('latin1').replace(/\\(?:u00([23][\da-f])|.)/gi, (escape, code?: string) => {
    const plain = code ? String.fromCharCode(parseInt(code, 16)) : escape.slice(1);
    return plain === '/' || (code && plain !== '"') ? plain : escape;
  });
  const rest = withoutSecrets(text, secrets, label);
  return rest === text ? bytes : Buffer.from(rest, 'latin1');
}

function formsOf(value: string): string[] {
  return [value, JSON.stringify(value).slice(1, -1), new URLSearchParams({ '': value }).toString().slice(1)];
}
