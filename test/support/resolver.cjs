// TypeScript sources import each other as `./name.js`.
module.exports = (path, options) => {
  try {
    return options.defaultResolver(path, options);
  } catch (error) {
    if (!/^\..*\.js$/.test(path)) throw error;
    return options.defaultResolver(path.replace(/js$/, 'ts'), options);
  }
};
