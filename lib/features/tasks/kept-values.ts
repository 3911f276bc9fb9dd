import { types } from 'node:util';
import { ID_FIELDS } from '../../call/caller.js';
import type { Credentials } from '../../call/identity.js';
import { isPlainObject, type JsonObject, toJson } from '../../support/json.js';

/** The keys that lead from a caller to a value, such as `['request', 'tenant', 'id']`. */
type Path = readonly string[];

/** What the JSON of a kept caller does not say. */
export interface Gaps {
  /** Where a value was left out. */
  readonly missing: Path[];
  /** Where a text stands for a `Date`. */
  readonly dates: Path[];
}

/** Copies what the app has put on a request, for a job, and notes what it has to leave out. */
export class KeptValues {
  readonly gaps: Gaps = { missing: [], dates: [] };

  constructor(private readonly credentials: Credentials) {}

  /** A property of the request. The user, and any that `keep` names, need not be plain data. */
  ofProperty(request: JsonObject, path: Path): unknown {
    const name = path.at(-1) as string;
    let value: unknown;
    try {
      value = request[name];
    } catch {
      return this.leaveOut(path);
    }
    if (this.credentials.isKept(name)) return this.json(value, path);
    if (this.credentials.isSecretProperty(name)) return this.leaveOut(path);
    if (name === 'user' || name === 'auth') return this.asJson(value, path);
    return this.copy(value, path, []);
  }

  /** Headers or a query. A field that is named like a credential is simply absent, as it is for a caller without one. */
  ofFields(fields: JsonObject, path: Path): JsonObject {
    const { credentials } = this;
    const kept = Object.entries(fields).filter(([name]) => !credentials.isSecretField(name));
    return Object.fromEntries(
      kept.map(([name, value]) => [
        name,
        credentials.isKept(name) ? value : this.copy(value, [...path, name], []),
      ]),
    );
  }

  /** A user, or a token's claims. */
  asJson(value: unknown, path: Path): unknown {
    const json = this.json(value, path);
    if (!isPlainObject(json)) return this.copy(json, path, []);
    const field = ([key, item]: [string, unknown]): [string, unknown] => [
      key,
      ID_FIELDS.includes(key) && !this.credentials.areInId(String(item))
        ? item
        : this.copy(item, [...path, key], []),
    ];
    return Object.fromEntries(Object.entries(json).map(field));
  }

  private json(value: unknown, path: Path): unknown {
    try {
      return typeof value === 'function' ? this.leaveOut(path) : value === undefined ? value : toJson(value);
    } catch {
      return this.leaveOut(path);
    }
  }

  private copy(value: unknown, path: Path, ancestors: unknown[]): unknown {
    if (this.credentials.areIn(value) || ancestors.includes(value)) return this.leaveOut(path);
    if (value === undefined || value === null || typeof value === 'string' || typeof value === 'boolean')
      return value;
    if (Number.isFinite(value)) return value;
    if (types.isDate(value)) return (this.gaps.dates.push(path), value);
    const within = [...ancestors, value];
    if (Array.isArray(value)) {
      const before = this.gaps.missing.length;
      const items = value.map((item, index) => this.copy(item, [...path, String(index)], within));
      // A loop would skip a missing item without a word.
      const hasHole = this.gaps.missing.slice(before).some((gap) => gap.length === path.length + 1);
      return hasHole ? this.leaveOut(path) : items;
    }
    if (!isPlainObject(value)) return this.leaveOut(path);
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.copy(item, [...path, key], within)]),
    );
  }

  private leaveOut(path: Path): undefined {
    this.gaps.missing.push(path);
    return undefined;
  }
}

/** Reading a missing value throws, since `undefined` for a tenant would make many a query find every tenant's rows. */
export function restoreGaps(caller: object, { missing, dates }: Gaps): void {
  const at = (path: Path, change: (holder: JsonObject, key: string) => void): void => {
    const holder = path
      .slice(0, -1)
      .reduce<unknown>((parent, key) => Object.getOwnPropertyDescriptor(parent ?? {}, key)?.value, caller);
    if (typeof holder === 'object' && holder !== null) change(holder as JsonObject, path.at(-1) as string);
  };
  for (const path of dates) at(path, (holder, key) => (holder[key] = new Date(holder[key] as string)));
  for (const path of missing) at(path, (holder, key) => Object.defineProperty(holder, key, missingAt(path)));
}

function missingAt(path: Path): PropertyDescriptor {
  const name =
    path[0] === 'auth'
      ? 'authorization'
      : path[['raw', 'headers', 'query'].includes(path[1] as string) ? 2 : 1];
  return {
    configurable: true,
    enumerable: false,
    get: () => {
      throw new Error(
        `${path.join('.')} was not kept for this job, because it holds a credential or is not plain data. To store it with the task as JSON, set tasks: { keep: ['${name}'] }. Otherwise put what the job needs on the request as plain data, such as an id.`,
      );
    },
    set(this: object, value: unknown) {
      Object.defineProperty(this, path.at(-1) as string, {
        value,
        writable: true,
        enumerable: true,
        configurable: true,
      });
    },
  };
}
