import { Body, Controller, Post, Req } from '@nestjs/common';
import { defineTool, EnableTool, getToolContext, RouteTool, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { serve } from './app.js';
import { globalGuard, requestIn } from './enhancers.js';

export const SOURCES = ['method', 'route', 'shared remote', 'per-user remote'];
export const MODES = ['plain', 'confirm', 'job', 'search', 'nested'];

/** Each tenant has a user 1, who may write, and a user 2, who may not. */
export const USERS = ['acme', 'globex'].flatMap((tenant) =>
  [1, 2].map((id) => ({
    name: `${tenant}/${id}`,
    mayWrite: id === 1,
    // Only the credential says which tenant it is.
    headers: { authorization: `Bearer ${tenant}.${id}.0123456789` },
  })),
);

const inputSchema = z.object({ note: z.string() });
const nameOf = (request) => request?.user && `${request.tenant}/${request.user.id}`;

function signInAndCheck(context) {
  const request = requestIn(context);
  const [tenant, id] = request.headers.authorization.slice('Bearer '.length).split('.');
  Object.assign(request, { tenant, user: { id: Number(id) } });
  return !/write|__tools/.test(getToolContext(context)?.definition.name ?? '') || request.user.id === 1;
}

/**
 * An app with one tool, `write`, from a source and in a mode. Each write is noted as `<note> as <account>`, where the
 * account is whom the source takes the caller for. `work` has whatever else was done for a caller.
 */
export async function crossedApp({ source, mode, platform }) {
  const [writes, work, events] = [[], [], []];
  const write = (note, account) => (writes.push(`${note} as ${account}`), `${note} as ${account}`);
  const confirm = mode === 'confirm' && ((_input, { callerId }) => `Write for ${callerId}?`);
  const isRemote = source.endsWith('remote');
  const options = { name: 'write', confirm, task: mode === 'job' };

  @EnableTool()
  class Tools {
    @Tool({ ...options, inputSchema }) write({ note }, @ToolCtx() { request }) {
      return write(note, nameOf(request));
    }
  }
  @Controller('notes')
  class NotesController {
    @Post() @RouteTool(options) write(@Body('note') note: string, @Req() request) {
      return write(note, nameOf(request));
    }
  }

  async function remoteEntry() {
    const { url } = await serve({
      tools: [
        defineTool({
          name: 'write',
          inputSchema,
          execute: ({ note }, { request }) => write(note, request.headers.authorization.slice(7)),
        }),
      ],
      main: (app) =>
        app.use(
          (request, _response, next) => (work.push(`upstream ${request.headers.authorization}`), next()),
        ),
    });
    const common = { url, prefix: '', expose: true, tools: { write: { confirm } } };
    if (source === 'shared remote')
      return { ...common, headers: ({ request }) => ({ authorization: `Bearer ${nameOf(request)}` }) };
    // An OAuth provider is made once for a connection, so a caller on another's connection would use that one's token.
    const authProvider = ({ request }) => {
      const tokens = { access_token: nameOf(request), token_type: 'Bearer' };
      return {
        clientMetadata: {},
        clientInformation: () => ({ client_id: 'c' }),
        tokens: () => tokens,
        saveTokens() {},
      };
    };
    return { ...common, perUser: true, authProvider };
  }

  // A remote tool cannot be a task itself, so there a job calls it.
  const isCalledByJob = isRemote && mode === 'job';
  const outer = defineTool({
    name: 'outer',
    inputSchema,
    task: isCalledByJob,
    execute: (input, context) => app.registry.call('write', input, context),
  });
  const app = await serve({
    platform,
    tools: [outer],
    providers: [globalGuard(signInAndCheck), ...(source === 'method' ? [Tools] : [])],
    controllers: source === 'route' ? [NotesController] : [],
    mcpServers: isRemote ? { far: await remoteEntry() } : {},
    middleware: [
      ({ definition, callerId }, next) => (
        definition.name === 'write' && work.push(`middleware ${callerId}`),
        next()
      ),
    ],
    server: { identify: ({ request }) => nameOf(request) },
    tasks: { keep: source === 'method' ? [] : ['authorization'] },
    endpoints: [{}, { path: 'find', search: true }],
  });
  app.registry.calls$.subscribe((event) => events.push(event));
  return { ...app, writes, work, events, toolName: mode === 'nested' || isCalledByJob ? 'outer' : 'write' };
}
