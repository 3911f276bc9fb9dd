import type { ReplicaEvents } from './replica-events.js';

/** Tells MCP clients, on every replica, that something has changed. Changes of tools are announced by themselves. */
export class McpNotifier {
  /** @internal */
  constructor(private readonly replicas: ReplicaEvents) {}

  /** Tells the subscribers of one resource to read it again. */
  resourceUpdated(uri: string): void {
    this.replicas.notices.publish({ kind: 'resource_updated', uri });
  }

  resourcesChanged(): void {
    this.replicas.notices.publish({ kind: 'resources_list_changed' });
  }

  promptsChanged(): void {
    this.replicas.notices.publish({ kind: 'prompts_list_changed' });
  }

  /** For when `server.visible` has changed its mind. */
  toolsChanged(): void {
    this.replicas.notices.publish({ kind: 'tools_list_changed' });
  }
}
