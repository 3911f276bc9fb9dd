import type { ApplicationConfig, DiscoveryService, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import type { z } from 'zod';
import type { Policy } from '../call/policy.js';
import type { RemoteServers } from '../client/mcp.connections.js';
import type { ToolExplorer } from '../nest/discovery/tool.explorer.js';
import type { ToolRegistry } from '../registry/tool.registry.js';
import type { Feature } from '../server/feature.js';
import type { RecordStore } from '../store/record.store.js';

/** How a feature is made. Its `*.feature.ts` exports one as `feature`, and `mcp-tools.features.ts` lists that file. */
export interface FeatureDefinition<Settings = unknown> {
  /** The checks of the options that it adds to `forRoot`. They only check: no Zod default or transform is applied. */
  readonly settings?: z.ZodRawShape;
  /** Runs before the settings are known. Use it for a hook or a global guard that has to come ahead of the app's own. */
  prepare?(nest: FeatureApp['nest']): void;
  /**
   * Runs before any tool is bound, and gives nothing if the app has no use for the feature. Open nothing here, since
   * another module may yet fail the boot, and then `close` is never called. Do that in `start`.
   */
  create(app: FeatureApp, settings: Settings): Feature | undefined | Promise<Feature | undefined>;
}

/** The parts of an app that a feature can build on. */
export interface FeatureApp {
  /** Its `runtime` has the log, the limits and the events. */
  readonly policy: Policy;
  /** Read it from `start` on. To read it in `create` would bind the app's tools without the features' steps. */
  readonly registry: ToolRegistry;
  readonly explorer: ToolExplorer;
  readonly remotes: RemoteServers;
  /** The `store` option, or this process's memory. It is open from `start` on. */
  readonly store: RecordStore;
  /** The name and version under which the app appears to others. */
  readonly info: { readonly name: string; readonly version: string };
  readonly nest: {
    readonly discovery: DiscoveryService;
    readonly config: ApplicationConfig;
    readonly modules: ModulesContainer;
    readonly adapterHost: HttpAdapterHost;
  };
  /** The features that come earlier in the list. */
  readonly features: readonly Feature[];
}
