import { join } from 'node:path';
import { ROOT } from '../support/cleanup.js';
import { startNode } from '../support/processes.js';
import { listed, scriptedRemote } from '../support/remotes.js';
import { moduleFor, projectWith, TYPES } from '../support/sync.js';

const HOSTILE = `*/ export const escaped = "\`'\\ \u2028 /* \${x} */`;
const object = (properties, more) => ({ type: 'object', properties, ...more });
const text = { type: 'string' };
const tool = (name, ...schema) => listed(name, { inputSchema: object(...schema) });

/** Syncs the tools, and gives what `tsc` says of the types and of code that uses them. */
async function compile(tools, code) {
  const remote = Object.assign(await scriptedRemote(), { tools });
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: 'nodenext', types: [] };
  const project = projectWith(moduleFor({ mcpServers: { far: { url: remote.url } } }), {
    'tsconfig.json': JSON.stringify({ compilerOptions, files: ['src/use.ts', 'src/checked.ts'] }),
    'src/use.ts': `import { textOf, type ToolRef, type ToolRegistry } from 'nestjs-mcp-tools';
      declare const registry: ToolRegistry;
      ${code}`,
  });
  expect(await project.sync()).toMatchObject({ code: 0, stderr: '' });
  // `skipLibCheck` would skip it under its own name.
  project.write('src/checked.ts', `import 'nestjs-mcp-tools';\n${project.read(TYPES)}`);
  const tsc = startNode([join(ROOT, 'node_modules/typescript/bin/tsc')], { cwd: project.cwd });
  return { code: await tsc.exited, errors: tsc.stdout, types: project.read(TYPES) };
}

it('checks the arguments and results of synced tools, and leaves other names loose', async () => {
  const node = object({ name: text, children: { type: 'array', items: { $ref: '#/$defs/node' } } });
  const kinds = ['a', 'b'].map((kind) =>
    object({ kind: { const: kind }, [kind]: text }, { required: ['kind', kind] }),
  );
  const tools = [
    {
      ...tool('search', { query: text, order: { enum: ['up', 'down'] } }, { required: ['query'] }),
      outputSchema: object({ ids: { type: 'array', items: { type: 'integer' } } }, { required: ['ids'] }),
    },
    tool('ping', {}),
    tool('tree', { root: { $ref: '#/$defs/node' } }, { $defs: { node } }),
    tool('pick', {
      one: { oneOf: kinds },
      counts: { type: 'object', additionalProperties: { type: 'number' } },
    }),
  ];
  const code = `
    const ids: number[] = (await registry.call('far__search', { query: 'tea', order: 'up' })).structuredContent.ids;
    const said: string = textOf(await registry.call('far__ping'));
    await registry.call('far__tree', { root: { children: [{ children: [{ name: 'leaf' }] }] } });
    await registry.call('far__pick', { one: { kind: 'a', a: '' }, counts: { any: 1 } });
    await registry.call('other', 5);
    await registry.call(said, { any: true });
    export const generic = <Name extends string>(name: Name) => registry.call(name, {});
    declare const search: ToolRef<'far__search'>;
    const loose: ToolRef = search;
    // @ts-expect-error
    await search.execute({ query: 1 });
    // @ts-expect-error
    await registry.call('far__search');
    // @ts-expect-error
    await registry.call('far__search', { query: '', oder: 'up' });
    // @ts-expect-error
    await (await registry.for({})).call('far__search', { query: '', order: 'sideways' });
    // @ts-expect-error
    (await search.execute({ query: '' })).structuredContent.names;
    // @ts-expect-error
    await registry.call('far__tree', { root: { children: [{ name: 1 }] } });
    // @ts-expect-error
    await registry.call('far__pick', { one: { kind: 'a', b: '' } });
    // @ts-expect-error
    await registry.call('far__pick', { counts: { any: '' } });`;
  expect(await compile(tools, code)).toMatchObject({ code: 0, errors: '' });
}, 60_000);

it("keeps a server's text as text, and follows none of its references", async () => {
  const field = { type: 'string', title: HOSTILE, description: HOSTILE, tsType: 'Escaped', default: HOSTILE };
  const fieldsOf = (...names) => Object.fromEntries(names.map((name) => [name, field]));
  const tools = [
    { ...tool('odd', fieldsOf(HOSTILE, '[k: string]', '', '1'), { title: HOSTILE }), description: HOSTILE },
    tool('inherited', fieldsOf('__proto__', 'constructor', 'plain')),
    tool('choices', { one: { enum: [HOSTILE, 1, null], tsEnumNames: [HOSTILE, 'b', 'c'] } }),
    { ...tool('far', {}), outputSchema: object({ file: { $ref: join(ROOT, 'package.json') } }) },
    { ...tool('round', {}), outputSchema: object({ self: { $ref: '#/properties/self' } }) },
    tool('a-b', {}),
    tool('a_b', {}),
  ];
  const quoted = JSON.stringify(HOSTILE).replace('\u2028', '\\u2028');
  const code = `
    await registry.call('far__odd', { ${quoted}: '', '[k: string]': '' });
    await registry.call('far__inherited', { ['__proto__']: '', constructor: '' });
    // @ts-expect-error
    await registry.call('far__inherited', { plain: 1 });
    await registry.call('far__choices', { one: ${quoted} });
    // @ts-expect-error
    await registry.call('far__odd', { ${quoted}: 1 });
    // @ts-expect-error
    await registry.call('far__odd', { other: '' });
    // @ts-expect-error
    export { escaped } from './checked.js';`;
  const result = await compile(tools, code);
  expect(result).toMatchObject({ code: 0, errors: '' });
  expect(result.types).toContain('* *\\/ export const escaped');
}, 60_000);
