import type { OpenApiServerEntry } from '../../client/server-entry.js';
import { IS_UNUSABLE, type ListEntry, toolBytesOf, toolList } from '../../client/tools/listed-tools.js';
import { rulesOf } from '../../client/tools/tool-rules.js';
import { descriptionOf, hintsOfMethod } from '../../rest/http-operation.js';
import { InputLayout } from '../../rest/input-layout.js';
import { type AliasedSchema, withValidKeys } from '../../schema/json/key-aliases.js';
import { attempt, messageOf } from '../../support/errors.js';
import { inTurn } from '../../support/event-loop.js';
import { isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { digest } from '../../support/text.js';
import { selection } from '../../tool/tool-filter.js';
import { type DeclaredOperation, DocumentOperation, type Supplies } from './document-operation.js';
import { DocumentSchemas, textOf } from './document-schemas.js';

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch'];
/** With this in a tool's `_meta`, the lock file notices an operation that keeps its name and goes elsewhere. */
const REQUEST_META = 'nestjs-mcp-tools/request';

const OTHER_SERVER =
  "it has a server of its own, and requests go only to the entry's url. Give it an entry with that server's url.";

/** What it takes to call one tool. */
export interface OperationTool {
  readonly operation: DocumentOperation;
  readonly layout: InputLayout;
  /** Set if some keys are listed under other names. */
  readonly aliases?: AliasedSchema;
  /** The listed names of the arguments that the entry sets. */
  readonly fixed: readonly string[];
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
    const rulesFor = rulesOf(entry);
    const { maxBytes, tooLarge } = toolList(entry.maxListBytes);
    let bytes = 0;
    const operations = await inTurn(() => operationsIn(document.paths, schemas));
    const isAtUrl = atUrl(operations, document, entry.url);
    for (const [name, declared] of await inTurn(() => named(operations))) {
      tools.requests.push({ method: declared.method, path: declared.path });
      const listed = await inTurn((): ListEntry => {
        try {
          if (!isSelected(name)) return { name };
          if (!isAtUrl(declared)) throw new Error(OTHER_SERVER);
          const operation = new DocumentOperation(declared, schemas, suppliesFor(name));
          return tools.add(name, declared, operation, Object.keys(rulesFor(name).fixed ?? {}));
        } catch (error) {
          return { name, description: messageOf(error), [IS_UNUSABLE]: true };
        }
      });
      tools.entries.push(listed);
      if ((bytes += toolBytesOf(listed)) > maxBytes) throw tooLarge();
    }
    return tools;
  }

  private add(
    name: string,
    declared: DeclaredOperation,
    operation: DocumentOperation,
    fixed: string[],
  ): ListEntry {
    const layout = new InputLayout(operation);
    const aliases = withValidKeys(layout.json);
    const request = `${declared.method} ${declared.path}`;
    const deprecation = declared.operation.deprecated === true ? 'Deprecated. ' : '';
    this.byName.set(name, { operation, layout, aliases, fixed });
    return withoutUndefined({
      name,
      description: deprecation + descriptionOf(declared.operation, request),
      inputSchema: aliases?.json ?? layout.json,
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
      plain(textOf(operationId)) || plain(`${method.toLowerCase()} ${path}`),
  );
  const counts = countsOf(wanted);
  return operations.map((declared, index) => {
    const name = wanted[index] as string;
    return [
      counts.get(name) === 1 ? name : `${name}_${digest(declared.method + declared.path).slice(0, 6)}`,
      declared,
    ];
  });
}

/** Whether an operation is at the entry's `url`. That is taken to stand for the servers that most operations have. */
function atUrl(
  operations: readonly DeclaredOperation[],
  document: JsonObject,
  url: string,
): (declared: DeclaredOperation) => boolean {
  const plain = (address: unknown): string => (typeof address === 'string' ? address.replace(/\/$/, '') : '');
  const serversOf = ({ operation, item }: DeclaredOperation): string[] => {
    const servers = [operation.servers, item.servers, document.servers].find(
      (list) => Array.isArray(list) && list.length > 0,
    );
    return [servers].flat().map((server) => plain(Object(server).url));
  };
  const counts = countsOf(operations.flatMap(serversOf));
  const most = [...counts.values()].reduce((a, b) => Math.max(a, b), 0);
  return (declared) =>
    serversOf(declared).some((server) => server === plain(url) || counts.get(server) === most);
}

function countsOf(texts: readonly string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return counts;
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
