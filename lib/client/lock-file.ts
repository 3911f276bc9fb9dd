import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { isSpecType, type Tool } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { checkOptions } from '../support/check-options.js';
import { messageOf } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { quote } from '../support/text.js';

/** What the lock file holds for one server. Nothing in it comes from the server's entry. */
export interface LockedServer {
  /** For a `perUser` server, the labels of the callers whose lists these are. */
  readonly callers?: readonly string[];
  /** As the server lists them. A name occurs several times if users get different forms of one tool. */
  readonly tools: readonly Tool[];
}

/** The content of a lock file, by server name. */
export type Lock = ReadonlyMap<string, LockedServer>;

/** Teams commit these files, so every version that was ever written has to stay readable. */
const VERSION = 1;
const SYNC = '"npx nestjs-mcp-tools sync dist/app.module.js"';

/** Throws, with the cause and the fix, if the file is missing, broken or of a newer format. */
export function readLock(path: string): Lock {
  const file = `The lock file ${resolve(path)}`;
  const broken = (error: unknown): Error =>
    new Error(
      `${file} is broken: ${quote(messageOf(error))}. Restore it from version control, or delete it and run ${SYNC}.`,
    );
  let content: unknown;
  try {
    // The decoder drops the byte order mark that some editors write.
    content = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)));
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (!syscall) throw broken(error);
    throw new Error(
      `${file} ${code === 'ENOENT' ? 'is missing' : `cannot be read (${code})`}. Write it with ${SYNC}, and deploy it with the app. A relative lockFile starts at the working directory.`,
      { cause: error },
    );
  }
  if (isObject(content) && typeof content.version === 'number' && content.version > VERSION) {
    throw new Error(
      `${file} has format version ${content.version}, and this nestjs-mcp-tools reads version ${VERSION}. Update the package.`,
    );
  }
  const format = z.object({
    version: z.literal(VERSION),
    servers: z.record(
      z.string(),
      z.object({
        callers: z.array(z.string()).optional(),
        tools: z.array(z.custom((tool) => isSpecType.Tool(tool), 'expected a tool')),
      }),
    ),
  });
  try {
    checkOptions(format, content);
  } catch (error) {
    throw broken(error);
  }
  return new Map(Object.entries((content as { servers: Record<string, LockedServer> }).servers));
}

export function lockToJson(lock: Lock): string {
  const servers = Object.fromEntries([...lock].sort(([a], [b]) => (a < b ? -1 : 1)));
  return `${JSON.stringify({ version: VERSION, servers }, null, 2)}\n`;
}
