import type { ArgumentMetadata, ExecutionContext } from '@nestjs/common';
import type { Call } from '../call/call.js';

/** Where one argument of a method comes from. */
export interface Parameter {
  read(input: unknown, call: Call, context: ExecutionContext): unknown;
  /** For a DTO: the value for a `ValidationPipe`, which would otherwise transform it a second time. */
  readPlain?(args: unknown, parsed: unknown): unknown;
  /** Present when pipes apply. */
  readonly metadata?: ArgumentMetadata;
  readonly pipes?: readonly unknown[];
}

/** What a decorator says that a parameter is. */
export type Role =
  | { context: true }
  | { whole: true; schema?: unknown; pipes: unknown[] }
  | { name: string; schema?: unknown; pipes: unknown[] }
  | Parameter;
