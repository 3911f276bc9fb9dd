import { createContext } from 'react';
import type { Layout } from './form-layout.js';

/** A schema's refusal, and a route's. */
const REFUSAL = /(?:got invalid arguments|^4(?:00|22) [^:]*): (.*)/s;

/** The messages for each field, by its path with dots. */
export const FieldErrors = createContext<ReadonlyMap<string, string[]>>(new Map());

/** Finds the fields in an error such as `items.0.qty: must be >= 1; name must be a string`. */
export function fieldErrorsIn(error: string | undefined, root: Layout): Map<string, string[]> {
  const errors = new Map<string, string[]>();
  for (const problem of REFUSAL.exec(error ?? '')?.[1]?.split('; ') ?? []) {
    const path = fieldAtStartOf(problem, root).join('.');
    const message = problem.startsWith(`${path}: `) ? problem.slice(path.length + 2) : problem;
    if (path) errors.set(path, [...(errors.get(path) ?? []), message]);
  }
  return errors;
}

function fieldAtStartOf(text: string, { fields, item }: Layout): string[] {
  const names = fields ? [...fields.keys()] : item ? (/^\d+/.exec(text) ?? []) : [];
  const [name] = names
    .filter((one) => text.startsWith(one) && /^[.: ]/.test(text.slice(one.length)))
    .sort((a, b) => b.length - a.length);
  if (name === undefined) return [];
  const inner =
    text[name.length] === '.' ? fieldAtStartOf(text.slice(name.length + 1), item ?? fields!.get(name)!) : [];
  return [name, ...inner];
}
