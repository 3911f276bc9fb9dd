import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { type Lock, type LockedServer, lockToJson, readLock } from '../client/lock-file.js';
import { isPerUser } from '../client/server-entry.js';
import { LockedTools } from '../client/tools/locked-tools.js';
import { messageOf } from '../support/errors.js';
import { quote } from '../support/text.js';
import { readAppSettings } from './app-settings.js';
import { type PlannedServer, planSync, type SyncOptions } from './sync-plan.js';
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

/** One line for each difference in meaning. How the files are spelt or ordered makes none. */
function changesBetween(before: Lock, after: Lock): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].sort().flatMap((name) => {
    const [old, now] = [before.get(name), after.get(name)];
    const changes = !now
      ? ['the server is gone']
      : old
        ? changesOf(old, now)
        : ['the server is new', ...changesOf({ ...now, tools: [] }, now)];
    return changes.map((change) => `${quote(name)}: ${change}`);
  });
}

function changesOf(old: LockedServer, now: LockedServer): string[] {
  const [oldTools, newTools] = [new LockedTools(old), new LockedTools(now)];
  const changes = new Set<string>();
  const changed = new Set<string>();
  const [oldCallers, newCallers] = [old, now].map(
    ({ callers = [] }) => [...callers].sort().map(quote).join(', ') || 'none',
  );
  if (oldCallers !== newCallers) changes.add(`the callers were ${oldCallers}, and are now ${newCallers}`);
  for (const tool of now.tools) {
    const differences = oldTools.differencesOf(tool);
    if (differences?.length === 0) continue;
    changed.add(tool.name);
    changes.add(`${quote(tool.name)} ${differences ? `has another ${differences.join(', ')}` : 'is new'}`);
  }
  for (const tool of old.tools) {
    const differences = newTools.differencesOf(tool);
    if (differences?.length === 0 || changed.has(tool.name)) continue;
    changes.add(`${quote(tool.name)} ${differences ? 'has lost one of its forms' : 'is gone'}`);
  }
  return [...changes];
}

/** Throws, before any server is asked, if the file cannot go there. `option` is the way to choose another place. */
function checkPlace(file: string, option: string): void {
  if (!existsSync(dirname(file)))
    throw new Error(
      `There is no folder ${resolve(dirname(file))}. Create it, or name another file with ${option}.`,
    );
  const source = file.replace(/\.d(\.[cm]?ts)$/, '$1');
  if (source !== file && existsSync(source))
    throw new Error(
      `TypeScript would ignore ${file}, since there is a ${source}. Name another file with ${option}.`,
    );
}

/** Whether a file has this text, leaving aside the byte order mark and line ends that an editor or Git may give it. */
function hasText(file: string, text: string): boolean {
  return existsSync(file) && new TextDecoder().decode(readFileSync(file)).replaceAll('\r\n', '\n') === text;
}

/** Replaces no file until all are written in full, so that a full disk leaves the old ones whole. */
function replaceFiles(texts: ReadonlyMap<string, string>): void {
  const draftOf = (file: string): string => `${file}.${process.pid}.tmp`;
  try {
    for (const [file, text] of texts) writeFileSync(draftOf(file), text);
    for (const file of texts.keys()) renameSync(draftOf(file), file);
  } finally {
    for (const file of texts.keys()) rmSync(draftOf(file), { force: true });
  }
}
