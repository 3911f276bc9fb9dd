import { SetMap } from '../../support/collections.js';
import { MAX_DELAY_MS } from '../../support/waiting.js';

const SHORTEST_POLL_MS = 50;
const LONGEST_POLL_MS = 500;

/**
 * Tells those who wait for a task when to read it again. A change in this process wakes them at once. For a change in
 * another they poll, which unlike a message cannot be lost.
 */
export class TaskWatchers {
  private readonly byTask = new SetMap<string, TaskWatch>();

  constructor(private readonly polls: boolean) {}

  /** Call it before reading the task, so that no change is missed. */
  watch(id: string): TaskWatch {
    const watch: TaskWatch = new TaskWatch(this.polls, () => this.byTask.delete(id, watch));
    this.byTask.add(id, watch);
    return watch;
  }

  wake(id: string): void {
    for (const watch of this.byTask.get(id)) watch.wake();
  }

  wakeAll(): void {
    for (const id of this.byTask.keys()) this.wake(id);
  }
}

export class TaskWatch {
  private readonly startedAt = performance.now();
  private isAwake = false;
  private resume?: () => void;

  constructor(
    private readonly polls: boolean,
    private readonly unlist: () => void,
  ) {}

  /** Resolves when the task may have changed, or after `ms`. The longer the wait has been, the rarer are the polls. */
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
