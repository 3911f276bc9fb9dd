import type { Log } from './log.js';

const MAX_WARNINGS = 200;

/** A log that also keeps the warnings of an app's boot. */
export class BootLog implements Log {
  readonly warnings = new Set<string>();
  private isBooting = true;

  /** What goes straight to `plain` is not kept, which suits text that may quote a secret. */
  constructor(readonly plain: Log) {}

  log(message: string): void {
    this.plain.log(message);
  }

  warn(message: string): void {
    if (this.isBooting && this.warnings.size < MAX_WARNINGS) this.warnings.add(message);
    this.plain.warn(message);
  }

  error(...parts: Parameters<Log['error']>): void {
    this.plain.error(...parts);
  }

  endBoot(): void {
    this.isBooting = false;
  }
}
