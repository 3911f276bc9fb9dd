import {
  isInputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  type Resource,
  ResourceNotFoundError,
  type Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { ContentBinding } from '../../content/content.catalog.js';
import { completionKey } from '../../content/content.operations.js';
import { clientErrorStatus } from '../../tool/failure.js';
import type { Binding } from '../../tool/operation.js';
import { quote } from '../../tool/tool-name.js';
import type { ToolError } from '../../tool/tool.error.js';
import type { Caller } from '../../tool/tool.types.js';
import { admits } from '../offering.js';
import { type Connection, startCall } from './connection.js';

const MAX_COMPLETIONS = 100;

export function serveResources(server: Server, connection: Connection): void {
  const { offering } = connection;

  /** A list that fails, or that the caller may not have, costs only its own entries. */
  const listedBy = async (
    template: ContentBinding<'template'>,
    caller: Caller,
    mcp: ServerContext,
  ): Promise<Resource[]> => {
    const list = offering.helper('list', template.operation.key);
    if (!list || !(await admits(template, {}, caller))) return [];
    const entries = await run(server, connection, list, {}, caller, mcp).catch(() => []);
    return Array.isArray(entries) ? entries : [];
  };

  server.setRequestHandler('resources/list', async (_request, mcp) => {
    const caller = connection.caller();
    const fixed = (await offering.all('resource', caller)).map(({ operation }) => operation.listing);
    const listed = (await offering.all('template', caller)).map((template) =>
      listedBy(template, caller, mcp),
    );
    return { resources: [...fixed, ...(await Promise.all(listed)).flat()] };
  });

  server.setRequestHandler('resources/templates/list', async () => ({
    resourceTemplates: (await offering.all('template', connection.caller())).map(
      ({ operation }) => operation.listing,
    ),
  }));

  server.setRequestHandler('resources/read', async ({ params: { uri } }, mcp) => {
    const caller = connection.caller();
    const found = await offering.locate(uri, caller);
    const contents =
      found && (await run(server, connection, found.binding, found.variables, caller, mcp, { uri }));
    if (!contents) throw new ResourceNotFoundError(uri);
    return isInputRequiredResult(contents)
      ? contents
      : { contents: contents.map((item) => ({ uri, ...item })) };
  });

  server.setRequestHandler('resources/subscribe', async ({ params: { uri } }) => {
    if (!(await offering.mayWatch(uri, connection.caller()))) throw new ResourceNotFoundError(uri);
    connection.watch?.(uri, true);
    return {};
  });

  server.setRequestHandler('resources/unsubscribe', ({ params: { uri } }) => {
    connection.watch?.(uri, false);
    return {};
  });
}

export function servePrompts(server: Server, connection: Connection): void {
  const { offering } = connection;

  server.setRequestHandler('prompts/list', async () => ({
    prompts: (await offering.all('prompt', connection.caller())).map(({ operation }) => operation.listing),
  }));

  server.setRequestHandler('prompts/get', async ({ params }, mcp) => {
    const caller = connection.caller();
    const prompt = await offering.find('prompt', params.name, caller);
    if (!prompt) throw unknown('prompt', params.name);
    return run(server, connection, prompt, params.arguments, caller, mcp);
  });
}

export function serveCompletions(server: Server, connection: Connection): void {
  const { offering } = connection;

  server.setRequestHandler('completion/complete', async ({ params: { ref, argument, context } }, mcp) => {
    const caller = connection.caller();
    const [kind, key] =
      ref.type === 'ref/prompt' ? (['prompt', ref.name] as const) : (['template', ref.uri] as const);
    const owner = await offering.find(kind, key, caller);
    if (!owner) throw unknown(kind, key);

    const completion = offering.helper('completion', completionKey({ kind, key }, argument.name));
    const input = { value: argument.value, arguments: context?.arguments ?? {} };
    const allowed = completion && (await admits(owner, input.arguments, caller));
    const all = allowed ? ((await run(server, connection, completion, input, caller, mcp)) as string[]) : [];
    return {
      completion: {
        values: all.slice(0, MAX_COMPLETIONS),
        total: all.length,
        hasMore: all.length > MAX_COMPLETIONS,
      },
    };
  });
}

/** Only tools have error results. Here a failure is a protocol error, with the same message. */
async function run<Result>(
  server: Server,
  connection: Connection,
  binding: Binding<Result>,
  args: unknown,
  caller: Caller,
  mcp: ServerContext,
  notFound?: { uri: string },
): Promise<Awaited<Awaited<ReturnType<typeof startCall<Result>>>['outcome']>> {
  const { outcome } = await startCall(server, connection, binding, args, caller, mcp);
  return await outcome.catch(({ code, message, cause }: ToolError) => {
    if (notFound && clientErrorStatus(cause) === 404) throw new ResourceNotFoundError(notFound.uri, message);
    if (code === 'FORBIDDEN') throw new ProtocolError(ProtocolErrorCode.InvalidRequest, message);
    const blamesCaller = code === 'INVALID_ARGUMENTS' || clientErrorStatus(cause) !== undefined;
    throw new ProtocolError(
      blamesCaller ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError,
      message,
    );
  });
}

function unknown(kind: string, key: string): ProtocolError {
  return new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no ${kind} ${quote(key)}.`);
}
