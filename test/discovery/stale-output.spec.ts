import { join } from 'node:path';
import { staleOutputs } from '../../lib/nest/discovery/stale-output.js';
import { boot } from '../support/app.js';
import { folderWith } from '../support/cleanup.js';

const mapTo = (...sources) => JSON.stringify({ version: 3, sources, mappings: '' });

/** The output for `src/<path>.ts`, with its source map. */
function built(path, code = '', map = mapTo(`${'../'.repeat(path.split('/').length)}src/${path}.ts`)) {
  return {
    [`dist/${path}.js`]: `${code}\n//# sourceMappingURL=${path.split('/').at(-1)}.js.map`,
    [`dist/${path}.js.map`]: map,
  };
}

const tool = (name) => `import { EnableTool, Tool } from 'nestjs-mcp-tools';
  export class Tools { ${name}() {} }
  const decorators = [EnableTool()];
  Tool()(Tools.prototype, '${name}', Object.getOwnPropertyDescriptor(Tools.prototype, '${name}'));
  decorators[0](Tools);`;

describe('old build output', () => {
  const output = { ...built('kept', tool('kept')), ...built('gone', tool('gone')) };

  it('gets a warning that names the file and the fix', async () => {
    const { log } = await boot({ basePackages: join(folderWith({ ...output, 'src/kept.ts': '' }), 'dist') });
    expect(log.text()).toMatch(
      /warn The scan loaded .*gone\.js, whose source .*gone\.ts is gone.*deleteOutDir/,
    );
    expect(log.text()).not.toContain('kept.js');
  });

  it('gets none in a deployment without sources', async () => {
    const { log, registry } = await boot({ basePackages: join(folderWith(output), 'dist') });
    expect(registry.list()).toHaveLength(2);
    expect(log.text()).not.toContain('is gone');
  });

  const inline = `//# sourceMappingURL=data:application/json;base64,${btoa(mapTo('../../src/old/a.ts'))}`;
  it.each([
    ['its whole source folder is gone', built('old/a'), 1],
    ['its map is inline', { 'dist/old/a.js': inline }, 1],
    ['it has no map', { 'dist/old/a.js': '' }, 0],
    ['its map is broken', built('old/a', '', '{'), 0],
    ['it is a bundle', built('old/a', '', mapTo('x.ts', 'y.ts')), 0],
    ['its map has no path', built('old/a', '', mapTo('webpack://app/a.ts')), 0],
    ['it is another package', { ...built('old/a'), 'dist/old/package.json': '{}' }, 0],
  ])('is told rightly when %s', (_case, files, count) => {
    const folder = folderWith({ ...built('app.module'), 'src/app.module.ts': '', ...files });
    expect(staleOutputs([join(folder, 'dist/old/a.js')], join(folder, 'dist/app.module.js')).size).toBe(
      count,
    );
  });
});
