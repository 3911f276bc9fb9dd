import type { Binding } from '../../call/call-chain.js';
import { quote } from '../../support/text.js';
import type { ContentKind, ContentOperation, ContentOperations } from './content.operations.js';

export type ContentBinding<Kind extends ContentKind = ContentKind> = Binding<
  Awaited<ReturnType<ContentOperations[Kind]['finish']>>
> & { readonly operation: ContentOperations[Kind] };

/** The app's resources, templates and prompts, with their `@ResourceList` and `@Completion` methods. */
export class ContentCatalog {
  readonly bindings = new Map<string, ContentBinding>();

  constructor(bindings: readonly ContentBinding[] = []) {
    for (const binding of [...bindings].sort((a, b) => (a.operation.key < b.operation.key ? -1 : 1))) {
      const { kind, key, codeLocation } = binding.operation;
      const rival = this.get(kind, key)?.operation;
      if (rival)
        throw new Error(
          `${rival.codeLocation} and ${codeLocation} both declare the ${kind} ${quote(key)}. Change one.`,
        );
      this.bindings.set(`${kind} ${key}`, binding);
    }
    for (const { operation } of bindings) this.checkOwner(operation);
  }

  get<Kind extends ContentKind>(kind: Kind, key: string): ContentBinding<Kind> | undefined {
    return this.bindings.get(`${kind} ${key}`) as ContentBinding<Kind> | undefined;
  }

  all<Kind extends ContentKind>(kind: Kind): ContentBinding<Kind>[] {
    return [...this.bindings.values()].filter(
      ({ operation }) => operation.kind === kind,
    ) as ContentBinding<Kind>[];
  }

  /** The resource at a URI, with the variables if a template matched. The most specific template wins. */
  locate(uri: string): { binding: ContentBinding<'resource' | 'template'>; variables: object } | undefined {
    const fixed = this.get('resource', uri);
    if (fixed) return { binding: fixed, variables: {} };
    const literal = ({ operation }: ContentBinding): number => operation.key.replace(/{[^}]*}/g, '').length;
    for (const binding of this.all('template').sort((a, b) => literal(b) - literal(a))) {
      const variables = binding.operation.template.match(uri);
      if (variables) return { binding, variables };
    }
    return undefined;
  }

  private checkOwner(operation: ContentOperation): void {
    if (operation.kind !== 'completion' && operation.kind !== 'list') return;
    const { kind, key } =
      operation.kind === 'list' ? ({ kind: 'template', key: operation.key } as const) : operation.owner;
    const owner = this.get(kind, key)?.operation;
    if (!owner)
      throw new Error(
        `${operation.codeLocation}: there is no ${kind} ${quote(key)}. Declare it, or correct the option.`,
      );
    if (operation.kind === 'list') return;
    const names =
      owner.kind === 'template'
        ? owner.template.variableNames
        : Object.keys(owner.input.json.properties ?? {});
    if (!names.includes(operation.argument)) {
      throw new Error(
        `${operation.codeLocation}: ${quote(key)} has no argument "${operation.argument}". It has: ${names.join(', ')}.`,
      );
    }
  }
}
