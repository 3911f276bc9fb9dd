const MIN_SECRET_LENGTH = 8;

/**
 * Replaces secrets in a server's text with `label`. Short values are skipped, as they would match ordinary words.
 */
export function withoutSecrets(text: string, values: (string | undefined)[], label: string): string {
  return values.reduce(
    (rest: string, value = '') => (value.length >= MIN_SECRET_LENGTH ? rest.replaceAll(value, label) : rest),
    text,
  );
}
