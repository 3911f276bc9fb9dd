import { z } from 'zod';
import { LOCAL } from '../call/call.types.js';
import { aFunction, checkOptions, count, milliseconds, options } from '../support/check-options.js';
import { isObject } from '../support/json.js';
import { remoteToolOptions } from './tools/tool-factory.js';
import { accessOptions, toolOverridesOption } from './tools/tool-overrides.js';
import { checkHeaders, type HeaderValues } from './transports/entry-headers.js';

export const serverName = z
  .string()
  .refine((name) => name.trim() !== '' && !name.includes('__') && name !== LOCAL, {
    error: `a server's name is not empty, has no "__" and is not "${LOCAL}". Rename it`,
  });

const commonEntry = options({
  ...remoteToolOptions,
  expose: z.literal([true, false, 'all'], "expected true, false or 'all'"),
  prefix: z.string(),
  required: z.boolean(),
  protocol: z.enum(['auto', 'modern', 'legacy']),
  timeoutMs: milliseconds,
  connectTimeoutMs: milliseconds,
  heartbeatMs: milliseconds,
  onElicit: aFunction,
  ...accessOptions,
  perUser: z.union(
    [z.boolean(), options({ key: aFunction, idleMs: milliseconds, max: count }).partial()],
    'expected true, or { key, idleMs, max }',
  ),
  tools: toolOverridesOption,
  maxConcurrent: count,
  maxPendingBytes: count,
  maxListBytes: count,
}).partial().shape;

const text = z.string().refine((value) => !value.includes('\0'), 'expected text without a NUL character');
const KINDS = {
  command: options({
    type: z.literal('stdio').optional(),
    command: text.min(1),
    args: z.array(text).optional(),
    env: z.record(z.string(), text.optional()).optional(),
    cwd: text.optional(),
    ...commonEntry,
  }),
  url: options({
    type: z.enum(['http', 'sse']).optional(),
    url: z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
      .refine(
        (url) => !new URL(url).username && !new URL(url).password,
        'move the user and password to an Authorization header',
      ),
    headers: z
      .union(
        [aFunction, z.record(z.string(), z.string().optional())],
        'expected an object of strings, or a function',
      )
      .optional(),
    authProvider: z
      .custom(
        (value) => isObject(value) && ('token' in value || 'tokens' in value),
        'expected an OAuth provider, or an object with token()',
      )
      .optional(),
    ...commonEntry,
  }),
  transport: options({ transport: aFunction, ...commonEntry }),
};

export function checkEntry(name: string, entry: unknown): void {
  checkOptions(serverName, name);
  const given = isObject(entry) ? entry : {};
  const [kind, other] = (['command', 'url'] as const).filter((key) => given[key] !== undefined);
  if (other) throw new Error('it has both command and url. Keep one of them.');
  if (!kind && !given.transport) throw new Error('it has neither command nor url. Give it one of them.');
  const ofCaller = ['env', 'authProvider'].filter((key) => typeof given[key] === 'function');
  if (ofCaller[0] && !given.perUser)
    throw new Error(`its ${ofCaller[0]} is a function, but all callers share one connection. Add perUser.`);
  if (given.perUser && given.required)
    throw new Error('it is perUser, so nothing connects at boot. Remove required.');
  // What those functions give is checked when they are called.
  checkOptions(KINDS[kind ?? 'transport'], {
    ...given,
    ...Object.fromEntries(ofCaller.map((key) => [key, undefined])),
  });
  if (isObject(given.headers)) checkHeaders(given.headers as HeaderValues);
}
