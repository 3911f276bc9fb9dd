import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Makes a trigger for work that must not reject. The first trigger starts it at once. Any number that come while it
 * runs, or in the pause after it, make one more run, and hold no memory meanwhile.
 */
export function coalesced(work: () => Promise<unknown>, pauseMs: number): () => void {
  let isRunning = false;
  let isWanted = false;
  const run = async (): Promise<void> => {
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work();
      await sleep(pauseMs, undefined, { ref: false });
    }
    isRunning = false;
  };
  return () => {
    isWanted = true;
    if (!isRunning) void run();
  };
}
