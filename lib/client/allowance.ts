import { Share, SharedLimit } from '../support/shared-limit.js';

/** The room that one call or message takes in an `InFlightLimit`. It is free once all its holders have released it. */
export interface Reservation {
  /** Adds a holder, who has to call `release` too. */
  hold(): Reservation;
  release(): void;
}

/** Limits how many calls or messages are in flight at once, and their size. A single one fits whatever its size. */
export class InFlightLimit {
  readonly count: SharedLimit;
  readonly bytes: SharedLimit;

  constructor(maxCount: number, maxBytes: number) {
    this.count = new SharedLimit(maxCount);
    this.bytes = new SharedLimit(maxBytes);
  }

  get hasMaxCount(): boolean {
    return this.count.used >= this.count.limit;
  }

  /** `undefined` if there is no room. */
  reserve(bytes = 1): Reservation | undefined {
    const size = new Share(this.bytes);
    if (this.hasMaxCount || !size.tryResize(bytes)) return undefined;
    const place = new Share(this.count);
    place.resize(1);
    let holders = 1;
    const reservation: Reservation = {
      hold: () => (holders++, reservation),
      release: () => {
        if (--holders !== 0) return;
        place.resize(0);
        size.resize(0);
      },
    };
    return reservation;
  }
}
