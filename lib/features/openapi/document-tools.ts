import type { OpenApiServerEntry } from '../../client/server-entry.js';
import { IS_UNUSABLE, type ListEntry, toolBytesOf, toolList } from '../../client/tools/listed-tools.js';
import { descriptionOf, hintsOfMethod } from '../../rest/http-operation.js';
import { InputLayout } from '../../rest/input-layout.js';
import { withValidKeys } from '../../schema/json/key-aliases.js';
import { attempt, messageOf } from '../../support/errors.js';
import { inTurn } from '../../support/event-loop.js';
import { isObject, type JsonObject, toJsonText, withoutUndefined } from '../../support/json.js';
import { digest } from '../../support/text.js';
import { selection } from '../../tool/tool-filter.js';
import { type DeclaredOperation, DocumentOperation, type Supplies } from './document-operation.js';
import { DocumentSchemas } from './document-schemas.js';

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch'];
/** With this in a tool's `_meta`, the lock file notices an operation that keeps its name and goes elsewhere. */
const REQUEST_META = 'nestjs-mcp-tools/request';

/** What it takes to call one tool. */
export interface OperationTool {
  readonly operation: DocumentOperation;
  readonly layout: InputLayout;
  /** Gives the arguments their real keys, if some are listed under other names. */
  readonly restore?: (input: unknown) => unknown;
}

/** The tools of one document under one entry. */
export class DocumentTools {
  /** As a server would list them. */
  readonly entries: ListEntry[] = [];
  readonly byName = new Map<string, OperationTool>();
  /** The method and the path of every operation, also of those that the entry leaves out. */
  readonly requests: Pick<DeclaredOperation, 'method' | 'path'>[] = [];

  /** Works over several turns of the event loop. Rejects with a `ConnectionError` for a list over `maxListBytes`. */
  static async of(
    document: JsonObject & { paths: JsonObject },
    entry: OpenApiServerEntry,
  ): Promise<DocumentTools> {
    const tools = new DocumentTools();
    const schemas = new DocumentSchemas(document);
    const isSelected = selection(entry);
    const suppliesFor = suppliesOf(entry);
    const { maxBytes, tooLarge } = toolList(entry.maxListBytes);
    let bytes = 0;
    for (const [name, declared] of await inTurn(() => named(operationsIn(document.paths, schemas)))) {
      tools.requests.push({ method: declared.method, path: declared.path });
      const listed = await inTurn((): ListEntry => {
        try {
          if (!isSelected(name)) return { name };
          refuseOtherServer(declared, document, entry.url);
          return tools.add(name, declared, new DocumentOperation(declared, schemas, suppliesFor(name)));
        } catch (error) {
          return { name, description: messageOf(error), [IS_UNUSABLE]: true };
        }
      });
      tools.entries.push(listed);
      if ((bytes += toolBytesOf(listed)) > maxBytes) throw tooLarge();
    }
    return tools;
  }

  private add(name: string, declared: DeclaredOperation, operation: DocumentOperation): ListEntry {
    const layout = new InputLayout(operation);
    const { json = layout.json, restore } = withValidKeys(layout.json) ?? {};
    const request = `${declared.method} ${declared.path}`;
    const deprecation = declared.operation.deprecated === true ? 'Deprecated. ' : '';
    this.byName.set(name, { operation, layout, restore });
    return withoutUndefined({
      name,
      description: deprecation + descriptionOf(declared.operation, request),
      inputSchema: json,
      annotations: hintsOfMethod(declared.method),
      _meta: { [REQUEST_META]: request },
    });
  }
}

function operationsIn(paths: JsonObject, schemas: DocumentSchemas): DeclaredOperation[] {
  return Object.entries(paths).flatMap(([path, given]) => {
    if (path.startsWith('x-')) return [];
    const item = attempt(() => schemas.follow(given));
    // Its methods are not known. As a parameter, the broken reference makes it withheld, with the reason.
    if (!item) return { method: 'ANY', path, item: { parameters: [given] }, operation: {} };
    return METHODS.flatMap((method) => {
      const operation = item[method];
      return isObject(operation) ? { method: method.toUpperCase(), path, item, operation } : [];
    });
  });
}

/** By `operationId`, or else by method and path. No name depends on the order of the document. */
function named(operations: readonly DeclaredOperation[]): [string, DeclaredOperation][] {
  const plain = (text: string): string => text.replace(/[^\w-]+/g, '_').replace(/^_|_$/g, '');
  const wanted = operations.map(
    ({ method, path, operation: { operationId } }) =>
      plain(String(operationId ?? '')) || plain(`${method.toLowerCase()} ${path}`),
  );
  const counts = new Map<string, number>();
  for (const name of wanted) counts.set(name, (counts.get(name) ?? 0) + 1);
  return operations.map((declared, index) => {
    const name = wanted[index] as string;
    return [
      counts.get(name) === 1 ? name : `${name}_${digest(declared.method + declared.path).slice(0, 6)}`,
      declared,
    ];
  });
}

function refuseOtherServer({ operation, item }: DeclaredOperation, document: JsonObject, url: string): void {
  const urlsOf = (servers: unknown): string[] =>
    [servers ?? []].flat().map((server) => toJsonText(Object(server).url).replace(/\/"$/, '"'));
  const own = urlsOf(operation.servers ?? item.servers);
  const known = urlsOf([document.servers ?? [], { url }].flat());
  if (own.length > 0 && !own.some((one) => known.includes(one)))
    throw new Error(
      "it has a server of its own, and requests go only to the entry's url. Give it an entry with that server's url.",
    );
}

function suppliesOf({ url, headers = {}, tools = {} }: OpenApiServerEntry): (tool: string) => Supplies {
  const lowerKeys = (given: object): string[] =>
    Object.keys(withoutUndefined(given)).map((name) => name.toLowerCase());
  const { searchParams } = new URL(url);
  const given = typeof headers === 'function' ? undefined : lowerKeys(headers);
  const rules = Object.entries(tools).flatMap(([pattern, rule]) =>
    rule.in ? { matches: selection({ include: [pattern] }), names: lowerKeys(rule.in) } : [],
  );
  return (tool) => ({
    header: (name) => given?.includes(name) ?? true,
    query: (name) => searchParams.has(name),
    isArgument: (name) => rules.some(({ matches, names }) => names.includes(name) && matches(tool)),
  });
}
