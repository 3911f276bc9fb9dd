const MIN_SECRET_LENGTH = 8;

/** Takes what a server was given out of what it says. A short value is no secret, and would garble the text. */
export function withoutSecrets(text: string, values: (string | undefined)[], label: string): string {
  return values.reduce(
    (rest: string, value = '') => (value.length >= MIN_SECRET_LENGTH ? rest.replaceAll(value, label) : rest),
    text,
  );
}
