import { Injectable, type Type } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { bind, type Binding } from '../../call/call-chain.js';
import { createTool } from '../../tool/tool-callback.js';
import { ToolCallbackProvider } from '../../tool/tool-callback.provider.js';
import type { ToolCallback } from '../../tool/tool.types.js';
import { AppPolicy } from '../app-policy.js';
import { declarationsOf } from '../decorators.js';
import { operationsOf } from '../method.operations.js';
import { NEST } from '../nest-metadata.js';
import { AppEnhancers } from '../pipeline/app-enhancers.js';
import type { ProviderRecord } from '../pipeline/method-target.js';
import { classOf, ScannedClasses, toolClassOf } from './container-hook.js';

interface Findings {
  tools: readonly ToolCallback[];
  /** What the classes declare besides tools, such as resources. */
  others: readonly Binding[];
}

/** Collects what the app's `@EnableTool` providers declare, scanned or listed, each once, and the tools of its features. */
@Injectable()
export class ToolExplorer extends ToolCallbackProvider {
  private readonly byProvider = new Map<ProviderRecord, Findings>();
  private final?: Findings;

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly enhancers: AppEnhancers,
    private readonly policy: AppPolicy,
    private readonly scanned: ScannedClasses,
  ) {
    super();
    if (!scanned.placed) {
      throw new Error(
        'McpToolsModule could not add the scanned classes. Import it eagerly, and check that only one copy of @nestjs/core is installed.',
      );
    }
  }

  getToolCallbacks(): readonly ToolCallback[] {
    return this.explore().tools;
  }

  /** The declared operations that are no tools. A feature serves them. */
  otherBindings(): readonly Binding[] {
    return this.explore().others;
  }

  /** Warnings about `@Tool` methods that nothing serves, and about those that are served from an old build. */
  warnings(): string[] {
    const forgotten = new Map(this.scanned.result.unmarked);
    const withTools = this.classes().filter((type) => declarationsOf(type).length > 0);
    for (const type of withTools) if (!forgotten.has(type.name)) forgotten.set(type.name, '');
    for (const type of this.policy.boundClasses) {
      for (let known = type; known?.name; known = Object.getPrototypeOf(known) as Type)
        forgotten.delete(known.name);
    }
    return [
      ...[...forgotten].map(
        ([name, file]) =>
          `${name}${file && ` (${file})`} has @Tool methods that nothing registers. Add @EnableTool() to the class, and have it scanned or listed in providers.`,
      ),
      ...[...this.scanned.bases].map(
        ([{ name }, heir]) =>
          `${name} is not served itself, since ${heir.name} extends it. To serve both, list ${name} in providers. Otherwise leave @EnableTool() to ${heir.name}.`,
      ),
      ...[...(this.scanned.result.stale ?? [])].map(
        ([file, source]) =>
          `The scan loaded ${file}, whose source ${source} is gone. Delete the old build output, and set compilerOptions.deleteOutDir in nest-cli.json.`,
      ),
    ];
  }

  /** Says which scanned classes are not served, because the module that lists them is not in the app. */
  leftOut(): string[] {
    return Array.from(
      this.scanned.ofOtherModules,
      ([{ name }, file]) =>
        `${name} is left out, because ${file} lists it in a module, and no module of this app does. To serve it, import that module, or list ${name} in providers.`,
    );
  }

  /** The app's providers and controllers. */
  records(): ProviderRecord[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()];
  }

  /** Their classes, each once. */
  classes(): Type[] {
    const candidates = this.records().flatMap(({ instance, metatype }) => [classOf(instance), metatype]);
    return [...new Set(candidates)].filter((type): type is Type => typeof type === 'function');
  }

  /** Until Nest has created every provider, what a factory will yield is unknown, so the answer is not kept. */
  private explore(): Findings {
    if (this.final) return this.final;
    const built = this.enhancers.isBuilt();
    const seen = new Set<unknown>();
    const all = this.records().flatMap((provider) => {
      const type = toolClassOf(provider);
      if (!type) return [];
      // One class listed in two modules, or one object under two tokens, is one set of tools.
      const identities = [
        provider.instance as unknown,
        provider.token === type || provider.metatype === type ? type : undefined,
      ].filter(Boolean);
      if (identities.some((identity) => seen.has(identity))) return [];
      for (const identity of identities) seen.add(identity);
      return this.findingsOf(provider, type);
    });
    const ofFeatures = built ? this.policy.features.flatMap((feature) => feature.tools?.() ?? []) : [];
    const findings = {
      tools: Object.freeze([...all.flatMap(({ tools }) => tools), ...ofFeatures]),
      others: all.flatMap(({ others }) => others),
    };
    if (built) this.final = findings;
    return findings;
  }

  private findingsOf(provider: ProviderRecord, type: Type): Findings {
    let findings = this.byProvider.get(provider);
    if (!findings) {
      if (provider.metatype === type) checkInjectable(type);
      const { tools, others } = operationsOf(type, { provider, module: provider.host });
      findings = {
        tools: tools.map((operation) => createTool(operation, this.policy)),
        others: others.map((operation) => bind(operation, this.policy, 'served')),
      };
      this.byProvider.set(provider, findings);
    }
    return findings;
  }
}

/** Without type metadata, as under tsx, Nest passes `undefined` for each dependency and says nothing. */
function checkInjectable(type: Type): void {
  if (type.length === 0 || Reflect.hasMetadata(NEST.parameterTypes, type)) return;
  throw new Error(
    `${type.name}: its constructor has parameters but no type metadata. Compile with emitDecoratorMetadata (tsx and esbuild cannot), or put @Inject() on each.`,
  );
}
