import { z } from 'zod';

/** The same tools for every contender. */
export function toolsOf(count) {
  return Array.from({ length: count }, (_, index) => ({
    name: `add${index}`,
    description: `Adds two numbers (${index})`,
    schema: z.object({ a: z.number(), b: z.number() }),
  }));
}

export const RESOURCE = 'https://bench.example/mcp';
export const CLIENT_INFO = { name: 'bench', version: '1' };
/** What each request of protocol 2026-07-28 has in its `_meta`. */
export const ENVELOPE = {
  'io.modelcontextprotocol/protocolVersion': '2026-07-28',
  'io.modelcontextprotocol/clientInfo': CLIENT_INFO,
  'io.modelcontextprotocol/clientCapabilities': {},
};

export const add = ({ a, b }) => String(a + b);
export const asResult = (text) => ({ content: [{ type: 'text', text }] });

/** What TypeScript does for a decorated method. */
export function addMethod(
  type,
  name,
  method,
  decorators,
  parameters = [],
  types = Array(method.length).fill(Object),
) {
  const { prototype } = type;
  Reflect.defineMetadata('design:paramtypes', types, prototype, name);
  prototype[name] = method;
  parameters.forEach((decorator, index) => decorator(prototype, name, index));
  const descriptor = Object.getOwnPropertyDescriptor(prototype, name);
  Object.defineProperty(prototype, name, Reflect.decorate(decorators, prototype, name, descriptor));
}
