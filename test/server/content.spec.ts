import { Readable } from 'node:stream';
import { StreamableFile, UseGuards } from '@nestjs/common';
import {
  Completion,
  EnableTool,
  McpNotifier,
  Prompt,
  Resource,
  ResourceList,
  ResourceTemplate,
} from 'nestjs-mcp-tools';
import { z } from 'zod';
import { boot, serve } from '../support/app.js';
import { connect, ERAS } from '../support/clients.js';
import { failureOf, until } from '../support/waiting.js';

@EnableTool()
class Library {
  @Resource({ uri: 'docs://readme', mimeType: 'text/markdown' }) readme() {
    return '# Hi';
  }
  @Resource({ uri: 'docs://logo' }) logo() {
    return Buffer.from('hi');
  }
  @Resource({ uri: 'docs://broken' }) broken() {
    throw new Error('hunter2');
  }
  @Resource({ uri: 'docs://locked' }) @UseGuards({ canActivate: () => false }) locked() {
    return 'secret';
  }
  @ResourceTemplate({ uriTemplate: 'orders://{id}' }) order(id: number) {
    return id === 7 ? { id } : undefined;
  }
  @ResourceList({ uriTemplate: 'orders://{id}' }) orders() {
    return [{ uri: 'orders://7', name: 'Order 7' }];
  }
  @Prompt({ inputSchema: z.object({ tea: z.string().describe('Its name') }) }) review({ tea }) {
    return `Review ${tea}`;
  }
  @Completion({ prompt: 'review', argument: 'tea' }) teas({ value }) {
    return ['sencha', 'oolong'].filter((tea) => tea.startsWith(value));
  }
}

describe.each(ERAS)('for a %s client', (era) => {
  async function start() {
    const served = await serve({ providers: [Library] });
    return { ...served, client: await connect(era, served.url) };
  }

  it('resources are listed and read', async () => {
    const { client } = await start();
    const read = async (uri) => (await client.readResource({ uri })).contents;
    expect((await client.listResources()).resources.map(({ uri }) => uri)).toEqual([
      'docs://broken',
      'docs://locked',
      'docs://logo',
      'docs://readme',
      'orders://7',
    ]);
    expect((await client.listResourceTemplates()).resourceTemplates).toEqual([
      { name: 'order', uriTemplate: 'orders://{id}' },
    ]);
    expect(await read('docs://readme')).toEqual([
      { uri: 'docs://readme', mimeType: 'text/markdown', text: '# Hi' },
    ]);
    expect(await read('docs://logo')).toMatchObject([{ blob: 'aGk=' }]);
    expect(await read('orders://7')).toMatchObject([{ mimeType: 'application/json', text: '{"id":7}' }]);
  });

  it('resources pass the guards and the error mapping', async () => {
    const { client, log } = await start();
    const refusal = (uri) => failureOf(client.readResource({ uri }));
    expect(await refusal('orders://8')).toMatchObject({ code: -32602, data: { uri: 'orders://8' } });
    expect((await refusal('docs://locked')).message).toContain('Forbidden');
    expect((await refusal('docs://broken')).message).toMatch(/failed. Reference: [\w-]+$/);
    expect(log.text()).toContain('hunter2');
  });

  it('prompts are listed, filled in and completed', async () => {
    const { client } = await start();
    expect((await client.listPrompts()).prompts).toEqual([
      { name: 'review', arguments: [{ name: 'tea', description: 'Its name', required: true }] },
    ]);
    expect((await client.getPrompt({ name: 'review', arguments: { tea: 'sencha' } })).messages).toEqual([
      { role: 'user', content: { type: 'text', text: 'Review sencha' } },
    ]);
    expect((await failureOf(client.getPrompt({ name: 'review' }))).code).toBe(-32602);
    const { completion } = await client.complete({
      ref: { type: 'ref/prompt', name: 'review' },
      argument: { name: 'tea', value: 'oo' },
    });
    expect(completion.values).toEqual(['oolong']);
  });

  it('updates are announced only for what it subscribed to and may read', async () => {
    const { client, app } = await start();
    const uris = ['docs://readme', 'docs://locked'];
    if (era === 'modern') await client.listen({ resourceSubscriptions: uris, resourcesListChanged: true });
    else
      await Promise.allSettled([
        until(client.streams),
        ...uris.map((uri) => client.subscribeResource({ uri })),
      ]);
    const notifier = app.get(McpNotifier);
    for (const uri of [...uris, 'docs://logo']) notifier.resourceUpdated(uri);
    notifier.resourcesChanged();
    await until(() => client.notices.some(({ method }) => method === 'notifications/resources/list_changed'));
    expect(client.notices.flatMap(({ params }) => params?.uri ?? [])).toEqual(['docs://readme']);
  });
});

it('serves files whole, and takes the query of a template in any order or not at all', async () => {
  const bytes = Buffer.alloc(200_000, 'ab');
  const chunks = () => Readable.from([bytes.subarray(0, 5), bytes.subarray(5)]);
  @EnableTool()
  class Files {
    @ResourceTemplate({ uriTemplate: 'files://{form}' }) file(form: string) {
      return { stream: chunks(), nest: new StreamableFile(chunks()), buffer: new Uint8Array(bytes).buffer }[
        form
      ];
    }
    @ResourceTemplate({ uriTemplate: 'find://{where}{?q,limit}' })
    find(where: string, q: string = '', limit: number = 5) {
      return [where, q, limit].join();
    }
  }
  const client = await connect('modern', (await serve({ providers: [Files] })).url);
  const read = async (uri) => (await client.readResource({ uri })).contents[0];
  for (const form of ['stream', 'nest', 'buffer'])
    expect((await read(`files://${form}`)).blob).toBe(bytes.toString('base64'));
  expect((await read('find://a%20b')).text).toBe('a b,,5');
  expect((await read('find://a?limit=2&q=x%26y')).text).toBe('a,x&y,2');
});

describe('a URI template', () => {
  const withTemplate = (uriTemplate) => {
    @EnableTool()
    class Any {
      @ResourceTemplate({ uriTemplate, inputSchema: { type: 'object' } }) read(variables) {
        return variables;
      }
    }
    return { providers: [Any] };
  };

  it.each([
    ['x://{a},{b}', 'x://1.5,2', { a: '1.5', b: '2' }],
    ['x://r/{+path}', 'x://r/a/b', { path: 'a/b' }],
    ['x://r{/a}{.b}', 'x://r/1.2', { a: '1', b: '2' }],
    ['x://r#{a}', 'x://r#1', { a: '1' }],
    ['x://r/{ids*}', 'x://r/1,2', { ids: ['1', '2'] }],
    ['x://r?kind=a{&q}', 'x://r?kind=a&q=1', { q: '1' }],
  ])('%s matches %s', async (template, uri, variables) => {
    const client = await connect('modern', (await serve(withTemplate(template))).url);
    expect(JSON.parse((await client.readResource({ uri })).contents[0].text)).toEqual(variables);
  });

  it.each(['x://{a,b}', 'x://r{/path*}', 'x://r{#a}'])(
    '%s stops the boot, since it would not match',
    async (template) => {
      await expect(boot(withTemplate(template))).rejects.toThrow(
        `Any.read: URIs cannot be matched to ${template}.`,
      );
    },
  );
});

it('stops the boot on a completion for an argument that does not exist', async () => {
  @EnableTool()
  class Wrong {
    @Prompt() greet(name: string) {
      return name;
    }
    @Completion({ prompt: 'greet', argument: 'nam' }) names() {
      return [];
    }
  }
  await expect(boot({ providers: [Wrong] })).rejects.toThrow(
    'Wrong.names: "greet" has no argument "nam". It has: name.',
  );
});
