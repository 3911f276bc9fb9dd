import { z } from 'zod';
import { isObject } from './json.js';
import { MAX_DELAY_MS } from './waiting.js';

/** The schema of an options object. Its error for an unknown key lists the keys that it knows. */
export function options<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown option "${issue.keys.join('", "')}". The options are: ${Object.keys(shape).join(', ')}`
        : undefined,
  });
}

/** A schema that is built when it first has a value to check. To build all of them would slow every app's start. */
export function onUse(build: () => z.ZodType): z.ZodType {
  let schema: z.ZodType | undefined;
  return z.unknown().superRefine((value, context) => {
    for (const { path, message } of (schema ??= build()).safeParse(value, { jitless: true }).error?.issues ??
      [])
      context.addIssue({ code: 'custom', path, message });
  });
}

/** The schema of any object that has these methods. `expected` describes it in the error. */
export function withMethods(expected: string, ...methods: string[]): z.ZodType {
  const has = (value: unknown, method: string): boolean =>
    typeof (value as Record<string, unknown> | undefined)?.[method] === 'function';
  return z.custom((value) => methods.every((method) => has(value, method)), `expected ${expected}`);
}

export const aFunction = z.custom((value) => typeof value === 'function', 'expected a function');
export const texts = z.array(z.string().min(1));
export const milliseconds = z.number().positive().max(MAX_DELAY_MS);
export const count = z.number().int().positive();
export const scopes = z.array(
  z.string().regex(/^[!#-[\]-~]+$/, 'expected one OAuth scope, without spaces or quotes'),
);

/** Throws an error that names each wrong option. It never repeats a value, which may be a secret. */
export function checkOptions(schema: z.ZodType, value: unknown, isFrequent = false): void {
  // For options that are checked once, the parser that Zod would compile costs more than it saves.
  const issues = schema.safeParse(value, { jitless: !isFrequent }).error?.issues;
  if (!issues) return;
  const lines = issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new Error(`${lines.join('; ')}.`);
}

/** Throws for an option that is right in itself, and has been given in the wrong place. */
export function refuseKeys(given: unknown, keys: object, why: string): void {
  const misplaced = isObject(given) && Object.keys(keys).find((key) => given[key] !== undefined);
  if (misplaced) throw new Error(`"${misplaced}" ${why}.`);
}
