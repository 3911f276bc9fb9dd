/// <reference types="reflect-metadata" />
import { All, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { assertInternal } from '../../support/internals.js';

/** What marks a controller's method as a route. */
const ROUTE_KEYS = keysWrittenBy('@All', All());

const ENHANCER_KEYS = Object.entries({ UseGuards, UseInterceptors, UsePipes, UseFilters }).flatMap(
  ([name, use]) => keysWrittenBy(`@${name}`, use(class {} as never)),
);

export const [GUARDS_KEY] = keysWrittenBy('@UseGuards', UseGuards(class {} as never));

/** The form of the compiler's keys, and of those of Nest's other decorators, such as `@Header`. */
const RESERVED_KEY = /^(__\w+__|design:\w+)$/;

export function isControllerRoute(handler: object): boolean {
  return ROUTE_KEYS.every((key) => Reflect.hasMetadata(key, handler));
}

/** Whether a metadata key is Nest's own, and not one that an app has set. */
export function isNestKey(key: unknown): boolean {
  return (
    ROUTE_KEYS.includes(key) ||
    ENHANCER_KEYS.includes(key) ||
    (typeof key === 'string' && RESERVED_KEY.test(key))
  );
}

/** Tries the decorator out, so that no copy of its keys can go stale. */
function keysWrittenBy(name: string, decorator: MethodDecorator): unknown[] {
  const holder = { method(): void {} };
  decorator(holder, 'method', { value: holder.method });
  const keys: unknown[] = Reflect.getOwnMetadataKeys(holder.method);
  assertInternal(keys.length > 0, '@nestjs/common', `the metadata that ${name} puts on a method`);
  return keys;
}
