export function messageOf(error: unknown): string {
  const message = (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === 'string' ? message : String(error);
}

/** What `work` gives, or `undefined` if it throws. */
export function attempt<Value>(work: () => Value): Value | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Runs a step of the boot, and puts `codeLocation` in front of the message of any error that it throws. */
export function withErrorPrefix<Value>(codeLocation: string, step: () => Value): Value {
  try {
    return step();
  } catch (error) {
    throw new Error(`${codeLocation}: ${messageOf(error)}`, { cause: error });
  }
}

/** The message for a private part of a dependency that is gone or has changed. docs/maintainers/dependency-internals.md lists them. */
export function changedInternal(dependency: string, part: string): string {
  return `nestjs-mcp-tools relies on ${part}, which is missing or has changed in the installed ${dependency}. Update nestjs-mcp-tools, or go back to the last version of ${dependency} that worked.`;
}

/** Throws unless a dependency's private part is as expected. Going on could silently skip a guard or a check. */
export function assertInternal(
  isAsExpected: unknown,
  dependency: string,
  part: string,
): asserts isAsExpected {
  if (!isAsExpected) throw new Error(changedInternal(dependency, part));
}

/** `assertInternal` for private methods. `owner` is the name of `holder` in the error. */
export function assertMethods(holder: unknown, dependency: string, owner: string, names: string[]): void {
  for (const name of names) {
    const method = (holder as Record<string, unknown> | undefined)?.[name];
    assertInternal(typeof method === 'function', dependency, `${owner}.${name}`);
  }
}
