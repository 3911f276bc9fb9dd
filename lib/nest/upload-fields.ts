import { ignore } from '../support/waiting.js';
import type { Route } from './controller-route.js';
import { listAt, NEST } from './nest-metadata.js';

/** A form field that takes files. */
export interface UploadField {
  readonly name: string;
  readonly maxCount?: number;
}

type Intercept = (context: object) => Promise<unknown>;

/**
 * The fields of a route's `FileInterceptor` and its kin. `undefined` if it has no such interceptor, and `'unnamed'` if
 * that does not tell them, which is so for `AnyFilesInterceptor` and for those of `@nestjs/platform-fastify`.
 */
export function uploadFieldsOf({ type, handler }: Route): readonly UploadField[] | 'unnamed' | undefined {
  for (const interceptor of [handler, type].flatMap((target) => listAt(NEST.interceptors, target))) {
    const intercept = Object(interceptor).prototype?.intercept as Intercept | undefined;
    // Each use of `FileInterceptor` makes a class with a random name, so only the source text tells what it is.
    if (!intercept) continue;
    if (/\bthis\.multer\.\w+\(/.test(String(intercept))) return fieldsAskedOfMulter(intercept);
    if (/\bprocess(Multipart|Stream)\b/.test(String(intercept))) return 'unnamed';
  }
  return undefined;
}

/** The names are in a closure. So this runs the interceptor with a stand-in for multer, which notes them and stops it. */
function fieldsAskedOfMulter(intercept: Intercept): readonly UploadField[] | 'unnamed' {
  let asked: readonly UploadField[] | 'unnamed' = 'unnamed';
  const note = (fields: typeof asked): never => {
    asked = fields;
    throw new Error('Only the fields were wanted.');
  };
  const multer = {
    single: (name: string) => note([{ name, maxCount: 1 }]),
    array: (name: string, maxCount?: number) => note([{ name, maxCount }]),
    fields: note,
    none: () => note([]),
  };
  new Promise((resolve) => resolve(intercept.call({ multer }, { switchToHttp: () => ({}) }))).catch(ignore);
  return asked;
}
