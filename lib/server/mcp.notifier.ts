import type { Notices } from './notices.js';

/** Tells MCP clients, on every replica, that something has changed. Changes of tools are announced by themselves. */
export class McpNotifier {
  /** @internal */
  constructor(private readonly notices: Notices) {}

  /** Tells the subscribers of one resource to read it again. */
  resourceUpdated(uri: string): void {
    this.notices.publish({ kind: 'resource_updated', uri });
  }

  resourcesChanged(): void {
    this.notices.publish({ kind: 'resources_list_changed' });
  }

  promptsChanged(): void {
    this.notices.publish({ kind: 'prompts_list_changed' });
  }

  /** For when `server.visible` has changed its mind. */
  toolsChanged(): void {
    this.notices.publish({ kind: 'tools_list_changed' });
  }
}
