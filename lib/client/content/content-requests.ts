import { isSpecType, type PromptMessage } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Call } from '../../call/call.js';
import { maskFailure, maxResultBytes, resultTooLarge } from '../../call/failure.js';
import { ToolError } from '../../call/tool.error.js';
import type { RemoteAnswers } from '../../resources/remote-content.js';
import { mapInTurns } from '../../support/event-loop.js';
import { isObject, type JsonObject, withoutNulls, withoutUndefined } from '../../support/json.js';
import { readAllPages } from '../list-pages.js';
import type { RemoteClient } from '../remote-client.js';
import type { RemoteRequest } from '../remote-request.js';
import { readBlock } from '../tools/remote-result.js';

/** How one kind of request is made, and its answer read. */
interface ContentRequest<Answer> {
  /** What it is about, which names it to guards and to `server.visible`. */
  readonly subject: 'instructions' | 'resources' | 'prompts' | 'completions';
  /** Its name in messages, before "of server …". */
  readonly what: string;
  readonly input?: z.ZodType<JsonObject>;
  ask(client: RemoteClient, params: JsonObject, call: Call): Promise<Answer>;
}

type Feature = NonNullable<RemoteRequest['feature']>;

const texts = z.record(z.string(), z.string());

export const CONTENT_REQUESTS: { [Name in keyof RemoteAnswers]: ContentRequest<RemoteAnswers[Name]> } = {
  instructions: {
    subject: 'instructions',
    what: 'The description',
    ask: (client, _params, call) => client.instructions(call),
  },
  listResources: {
    subject: 'resources',
    what: 'The resource list',
    ask: listing('resources/list', 'resources', 'resources', isSpecType.Resource),
  },
  listResourceTemplates: {
    subject: 'resources',
    what: 'The template list',
    ask: listing('resources/templates/list', 'resources', 'resourceTemplates', isSpecType.ResourceTemplate),
  },
  readResource: {
    subject: 'resources',
    what: 'A resource',
    input: z.object({ uri: z.string().min(1) }),
    async ask(client, params, call) {
      const answer = await client.send({ method: 'resources/read', params, feature: 'resources' }, call);
      const contents = await mapInTurns(arrayIn(answer, 'contents', call), (given) => {
        const item: unknown = isObject(given) && { uri: params.uri, ...withoutNulls(given) };
        if (isSpecType.TextResourceContents(item) || isSpecType.BlobResourceContents(item)) return item;
        throw malformed('an item of contents has neither text nor a blob', call);
      });
      return { contents };
    },
  },
  listPrompts: {
    subject: 'prompts',
    what: 'The prompt list',
    ask: listing('prompts/list', 'prompts', 'prompts', isSpecType.Prompt),
  },
  getPrompt: {
    subject: 'prompts',
    what: 'A prompt',
    input: z.object({ name: z.string().min(1), arguments: texts.optional() }),
    async ask(client, params, call) {
      const answer = await client.send({ method: 'prompts/get', params, feature: 'prompts' }, call);
      const messages = await mapInTurns(arrayIn(answer, 'messages', call), (given): PromptMessage => {
        if (isObject(given) && (given.role === 'user' || given.role === 'assistant'))
          return { role: given.role, content: readBlock(given.content) };
        throw malformed('a message is neither from the user nor from the assistant', call);
      });
      const { description } = answer as JsonObject;
      return withoutUndefined({
        description: typeof description === 'string' ? description : undefined,
        messages,
      });
    },
  },
  complete: {
    subject: 'completions',
    what: 'A completion',
    input: z.looseObject({}),
    async ask(client, params, call) {
      const answer = await client.send(
        { method: 'completion/complete', params, feature: 'completions' },
        call,
      );
      const result = { completion: isObject(answer) && answer.completion };
      return isSpecType.CompleteResult(result) ? result : { completion: { values: [] } };
    },
  },
};

/** Reads all pages, which together count as one result. An entry that clients would refuse the list for is left out. */
function listing<Entry>(
  method: string,
  feature: Feature,
  member: string,
  isEntry: (value: unknown) => boolean,
): ContentRequest<Entry[]>['ask'] {
  return async (client, _params, call) => {
    const readPage = async (cursor?: string): Promise<unknown> =>
      (await client.send({ method, feature, params: withoutUndefined({ cursor }) }, call)) ?? {
        [member]: [],
      };
    const { entries } = await readAllPages(readPage, {
      member,
      maxBytes: maxResultBytes(call),
      minEntryBytes: 0,
      tooLarge: () => resultTooLarge(call),
    });
    const read = await mapInTurns(entries, (given) => {
      const entry = isObject(given) ? withoutNulls(given) : given;
      return isEntry(entry) ? [entry as Entry] : [];
    });
    return read.flat();
  };
}

function arrayIn(answer: unknown, member: string, call: Call): unknown[] {
  if (answer === undefined) {
    const message = `${call.operation.displayName} was not found: that server has none.`;
    throw new ToolError(message, { code: 'INVALID_ARGUMENTS' });
  }
  if (isObject(answer) && Array.isArray(answer[member])) return answer[member];
  throw malformed(`its answer has no ${member} array`, call);
}

function malformed(why: string, call: Call): ToolError {
  return maskFailure(new Error(`The server breaks the protocol: ${why}.`), call, 'INVALID_OUTPUT');
}
