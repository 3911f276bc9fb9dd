export function messageOf(error: unknown): string {
  const message = (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === 'string' ? message : String(error);
}

/** Runs a step of the boot, and puts the place that it concerns in front of any error. */
export function withErrorPrefix<Value>(codeLocation: string, step: () => Value): Value {
  try {
    return step();
  } catch (error) {
    throw new Error(`${codeLocation}: ${messageOf(error)}`, { cause: error });
  }
}

/** The message for a private part of a dependency that is gone or has changed. docs/dependency-internals.md lists them. */
export function changedInternal(dependency: string, part: string): string {
  return `nestjs-mcp-tools relies on ${part}, which is missing or has changed in the installed ${dependency}. Update nestjs-mcp-tools, or go back to the last version of ${dependency} that worked.`;
}

/** Throws unless a private part is as expected. Code that went on without it could skip a guard or a check unseen. */
export function assertInternal(
  isAsExpected: unknown,
  dependency: string,
  part: string,
): asserts isAsExpected {
  if (!isAsExpected) throw new Error(changedInternal(dependency, part));
}

/** The same for private methods. `owner` is what the error calls their holder. */
export function assertMethods(holder: unknown, dependency: string, owner: string, names: string[]): void {
  for (const name of names) {
    const method = (holder as Record<string, unknown> | undefined)?.[name];
    assertInternal(typeof method === 'function', dependency, `${owner}.${name}`);
  }
}
