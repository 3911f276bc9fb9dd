import { MAX_DELAY_MS } from '../../support/waiting.js';

const SHORTEST_POLL_MS = 50;
const LONGEST_POLL_MS = 500;

/** Waits for a task to change. Changes by other processes are polled for, since a pub/sub message could be lost. */
export class TaskWatch {
  private readonly startedAt = performance.now();
  private isAwake = false;
  private resume?: () => void;

  constructor(
    private readonly polls: boolean,
    private readonly unlist: () => void,
  ) {}

  /** Resolves when the task may have changed, or after `ms`. Polls get rarer as the watch gets older. */
  async next(ms = MAX_DELAY_MS): Promise<void> {
    if (!this.isAwake) {
      const pollMs = Math.min(SHORTEST_POLL_MS + (performance.now() - this.startedAt) / 4, LONGEST_POLL_MS);
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.resume = resolve;
        timer = setTimeout(resolve, Math.ceil(Math.min(ms, this.polls ? pollMs : MAX_DELAY_MS)));
      });
      clearTimeout(timer);
    }
    this.isAwake = false;
  }

  readonly wake = (): void => {
    this.isAwake = true;
    this.resume?.();
  };

  stop(): void {
    this.unlist();
    this.wake();
  }
}
