import { precompile } from './precompile.js';
import { fixture } from './processes.js';

/** The path of a fixture that starts quickly, for as long as the spec file runs. Await it at the top of the file. */
export async function precompiledFixture(name, options) {
  const { paths, remove } = await precompile([fixture(name)], options);
  afterAll(remove);
  return paths[0];
}
