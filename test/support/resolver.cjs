const { dirname } = require('node:path');

// On Node 20, Jest cannot require the ESM-only versions of these, which Fastify's plugins ask for. They get the copy
// that another package uses.
const LENDERS = new Map([
  ['path-to-regexp', 'router'],
  ['cookie', 'express'],
]);

module.exports = (path, options) => {
  if (LENDERS.has(path) && /fastify|light-my-request/.test(options.basedir))
    return options.defaultResolver(path, {
      ...options,
      basedir: dirname(require.resolve(LENDERS.get(path))),
    });
  try {
    return options.defaultResolver(path, options);
  } catch (error) {
    // TypeScript sources import each other as `./name.js`.
    if (!/^\..*\.js$/.test(path)) throw error;
    return options.defaultResolver(path.replace(/js$/, 'ts'), options);
  }
};
