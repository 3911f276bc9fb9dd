/** Carries messages between the replicas of an app. `RedisBus` is one. */
export interface McpBus {
  /** Sends text to every subscriber on every replica. It must not throw or wait while the bus is down. */
  publish(message: string): void | Promise<void>;
  /** Called once, at boot. */
  subscribe(listener: (message: string) => void): void | Promise<void>;
  /** Called when the app closes. */
  close?(): void | Promise<void>;
}
