import { Injectable, Module, type OnModuleDestroy } from '@nestjs/common';

/** Runs `work` when the app closes, before any of the app's own `onModuleDestroy` hooks. */
@Injectable()
export class EarlyShutdown implements OnModuleDestroy {
  work?: () => Promise<void>;

  async onModuleDestroy(): Promise<void> {
    await this.work?.();
  }
}

/**
 * Nest destroys modules in the order of their distance from the root, and global ones such as ours last. This module
 * is there to be first: the container hook gives it a distance below that of the root.
 */
@Module({ providers: [EarlyShutdown], exports: [EarlyShutdown] })
export class EarlyShutdownModule {}
