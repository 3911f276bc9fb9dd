import { existsSync } from 'node:fs';
import { type Lock, type LockedServer, lockToJson, readLock } from '../client/lock-file.js';
import { isPerUser } from '../client/server-entry.js';
import { messageOf } from '../support/errors.js';
import { readAppSettings } from './app-settings.js';
import type { SyncOptions } from './command-line.js';
import { changesBetween } from './lock-changes.js';
import { checkPlace, hasText, replaceFiles } from './output-files.js';
import { type PlannedServer, planSync } from './sync-plan.js';
import { ToolLister } from './tool-lister.js';
import { declarationsOf } from './types/declarations.js';

export interface SyncReport {
  readonly lines: readonly string[];
  /** `--check` has found a difference. */
  readonly isOutdated: boolean;
}

/** Brings the lock file and the types up to date, or with `check` compares them. If it rejects, nothing is written. */
export async function sync(options: SyncOptions): Promise<SyncReport> {
  const settings = await readAppSettings(options.moduleFile);
  const { check, typesFile, lockFile = settings.lockFile ?? 'mcp-tools.lock.json' } = options;
  checkPlace(lockFile, '--lock');
  if (typesFile) checkPlace(typesFile, '--types');
  const hasLock = existsSync(lockFile);
  const before: Lock = hasLock ? readLock(lockFile) : new Map();
  const plan = await planSync(settings, options);
  const lister = new ToolLister(settings, plan);
  const lock = await listAll(lister, plan, before);

  const changes = changesBetween(before, lock);
  const outdated = new Map<string, string>();
  if (!hasLock || changes.length > 0) outdated.set(lockFile, lockToJson(lock));
  if (typesFile) {
    // In the registry's order of precedence, for a name that two servers give.
    const servers = plan.toSorted((a, b) => Number(isPerUser(a.entry)) - Number(isPerUser(b.entry)));
    const types = await declarationsOf(
      servers.flatMap(({ name }) => lister.definitionsOf(name, lock.get(name)?.tools ?? [])),
    );
    if (!hasText(typesFile, types)) outdated.set(typesFile, types);
  }
  if (outdated.size === 0) return { lines: ['Nothing has changed.'], isOutdated: false };
  const files = [...outdated.keys()].join(' and ');
  if (check)
    return {
      lines: [...changes, `Out of date: ${files}. Run sync without --check, and review the change.`],
      isOutdated: true,
    };
  replaceFiles(outdated);
  return { lines: [...changes, `Wrote ${files}.`], isOutdated: false };
}

/** Every connection and child has ended by the time this settles, also after a failure or a signal. */
async function listAll(lister: ToolLister, plan: readonly PlannedServer[], before: Lock): Promise<Lock> {
  const lock = new Map<string, LockedServer>();
  const listed = plan.map(async (server) => {
    const locked = server.isKept ? before.get(server.name) : await lister.list(server);
    if (locked) lock.set(server.name, locked);
  });
  const outcomes = await unlessInterrupted(Promise.allSettled(listed)).finally(() => lister.close());
  const failures = outcomes.flatMap((outcome) =>
    outcome.status === 'rejected' ? messageOf(outcome.reason) : [],
  );
  if (failures.length === 0) return lock;
  throw new Error(
    [...failures, 'No file was changed. To go on without a server, add --keep and its name.'].join('\n'),
  );
}

/** Rejects on Ctrl-C, which would otherwise end the process before its children are stopped in good order. */
function unlessInterrupted<Result>(work: Promise<Result>): Promise<Result> {
  const signals = ['SIGINT', 'SIGTERM'];
  return new Promise((resolve, reject) => {
    const stop = (signal: string): void => reject(new Error(`Stopped by ${signal}. No file was changed.`));
    for (const signal of signals) process.once(signal, stop);
    void work.then(resolve, reject).finally(() => signals.forEach((signal) => process.off(signal, stop)));
  });
}
