import { type ContextId, ContextIdFactory, type ModuleRef } from '@nestjs/core';
import { originalOf } from '../../call/requests.js';
import { assertInternal } from '../../support/internals.js';

/** The key under which a request carries its context. Nest does not export it, but asks a request for it first. */
const CONTEXT_ID = ((): PropertyKey => {
  let asked: PropertyKey = '';
  const probe = new Proxy({}, { get: (_target, key) => (asked = key) });
  ContextIdFactory.getByRequest(probe);
  const contextId = ContextIdFactory.create();
  const isKey = ContextIdFactory.getByRequest({ [asked]: contextId }) === contextId;
  assertInternal(isKey, '@nestjs/core', 'the key under which a request carries its ContextId');
  return asked;
})();

/** Gives a request its context as the router does, so that all who ask for it share its providers. */
export function enterContext(given: object, moduleRef: ModuleRef): ContextId {
  // The providers outlive a call, and so must not keep the form that the request has for that one.
  const request = originalOf(given);
  const contextId = ContextIdFactory.getByRequest(request);
  Reflect.defineProperty(request, CONTEXT_ID, { value: contextId });
  moduleRef.registerRequestByContextId(Object.assign(request, contextId.payload), contextId);
  return contextId;
}

/** A durable provider outlives the request, so its `REQUEST` is the strategy's payload, as on a route. */
export function enterDurableContext(request: object, moduleRef: ModuleRef): ContextId {
  const contextId = enterContext(request, moduleRef);
  if (contextId.payload === undefined) return contextId;
  const durable = { ...contextId };
  moduleRef.registerRequestByContextId(contextId.payload, durable);
  return durable;
}
