import { join } from 'node:path';
import { folderWith } from '../support/cleanup.js';
import { brokenFences, brokenLinks, readPage } from './page.js';

const pageOf = (...lines) => readPage(join(folderWith({ 'page.md': lines.join('\n') }), 'page.md'));

describe('the check of the docs', () => {
  it('takes blocks that are closed', () => {
    expect(brokenFences(pageOf('```ts', 'one();', '```', '', 'Text', '', '```sh', 'two', '```'))).toEqual([]);
  });

  it.each([
    [
      'has text after its closing fence',
      ['```ts', 'one();', '```}', '## Swallowed', '```ts', 'two();', '```'],
    ],
    ['was widened by a formatter', ['````ts', 'one();', '```}', '## Swallowed', '```ts', 'two();', '````']],
    ['is closed on its last line of code', ['```ts', 'one();```', '## Swallowed', '```']],
    ['has no closing fence', ['```ts', 'one();', '## Swallowed']],
  ])('finds a block that %s', (_fault, lines) => {
    expect(brokenFences(pageOf(...lines))).toEqual([expect.stringContaining('is not closed where it ends')]);
  });

  it('finds the block that a fence too many opens', () => {
    const page = pageOf('```ts', 'one();', '```', '```', '## Swallowed', '```');
    expect(brokenFences(page)).toEqual([expect.stringContaining('"## Swallowed" names no language')]);
  });

  it('takes no line of a code block for a heading', () => {
    const page = pageOf('# Title', '[a](#title) [b](#comment) [c](gone.md)', '```sh', '# comment', '```');
    expect(brokenLinks(page)).toEqual([
      expect.stringContaining('#comment'),
      expect.stringContaining('gone.md'),
    ]);
  });
});
