import type { CanActivate, Type } from '@nestjs/common';
import { z } from 'zod';
import type { Caller, Definition } from '../call/call.types.js';
import type { Identify } from '../call/identity.js';
import { aFunction, options, texts, withMethods } from '../support/check-options.js';
import { authOptions, type McpAuthOptions } from './auth/auth.options.js';
import type { McpBus } from './bus.js';

/** How the app presents itself to MCP clients, and whom it lets in. */
export interface McpServingOptions {
  /** Default: `'nestjs-mcp-tools'`. */
  name?: string;
  /** Default: `'1.0.0'`. */
  version?: string;
  /** Tells a model how the tools are meant to be used. */
  instructions?: string;
  /** Web origins that may call, besides localhost: `'https://app.example'`, a bare host name, or `'*'`. */
  allowedOrigins?: readonly string[];
  /** When set, a request for any other host name gets 403. */
  allowedHosts?: readonly string[];
  /** Makes the endpoints an OAuth 2.1 resource server. */
  auth?: McpAuthOptions;
  /** Decides what a caller may see. What is hidden is not callable either. */
  visible?: (definition: Definition, caller: Caller) => boolean | Promise<boolean>;
  /** Guards whose refusal also hides. Each is asked only about the tools that it applies to. */
  visibilityGuards?: readonly Type<CanActivate>[];
  /** Names a caller, to whom its questions and cancellations belong. The default rule knows no tenants. */
  identify?: Identify;
  /** Joins replicas, for answers, cancellations and change notices. Default: this process alone. */
  bus?: McpBus;
  /** Signs the state of open questions. Replicas must share it. Default: random. */
  stateSecret?: string;
}

const address = z
  .string()
  .refine(
    (text) =>
      /^([a-z][\w+.-]*:\/\/)?[^\s/*]+\/?$/i.test(text) &&
      URL.canParse(text.includes('://') ? text : `http://${text}`),
    'expected an origin such as https://app.example or a host name, with no path or wildcard',
  );

export const servingOptions = options({
  name: z.string().min(1),
  version: z.string().min(1),
  instructions: z.string(),
  allowedOrigins: z.array(z.literal('*').or(address)),
  allowedHosts: texts.pipe(z.array(address)),
  auth: authOptions,
  visible: aFunction,
  visibilityGuards: z.array(z.custom((value) => typeof value === 'function', 'expected a guard class')),
  identify: aFunction,
  bus: withMethods('a bus, such as RedisBus', 'publish', 'subscribe'),
  stateSecret: z.string().min(32, 'use at least 32 characters, such as the output of: openssl rand -hex 32'),
}).partial();
