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
