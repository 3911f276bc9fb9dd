import { outsideCallers } from '../../support/async-context.js';
import { coalesced } from './coalesced.js';

/** The least time between two lists that change notifications cause. */
const NOTICE_PAUSE_MS = 100;

/** Decides when one connection's tools are listed again. */
export class ListTrigger {
  /** For a change that the server has announced. */
  readonly listNow: () => void;
  private isDue = false;

  constructor(
    list: () => Promise<unknown>,
    private readonly waitsForUse: boolean,
  ) {
    this.listNow = outsideCallers(
      coalesced(() => {
        this.isDue = false;
        return list();
      }, NOTICE_PAUSE_MS),
    );
  }

  /** For a list that may be stale. */
  listSoon(): void {
    if (this.waitsForUse) this.isDue = true;
    else this.listNow();
  }

  noteUse(): void {
    if (this.isDue) this.listNow();
  }
}
