import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 10;

/** All who take turns share one slice, or else fifty of them would hold the event loop fifty times as long. */
let slice: { endsAt: number; next: Promise<void> } | undefined;

/** Runs one step of long work: now if this turn of the event loop has time left for it, and else in a later one. */
export async function inTurn<Value>(step: () => Value): Promise<Value> {
  while (slice && performance.now() > slice.endsAt) await slice.next;
  slice ??= { endsAt: performance.now() + SLICE_MS, next: setImmediate().then(() => (slice = undefined)) };
  return step();
}
