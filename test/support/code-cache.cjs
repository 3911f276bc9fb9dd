// Jest compiles every module again for each spec file. This keeps what V8 has made of them for the worker's next file.
const { cachedDataVersionTag } = require('node:v8');
const vm = require('node:vm');

/** Cached code belongs to the realm that first compiled it, which is where these would then look. */
const NEEDS_ITS_REALM = /\bimport\s*[(.]/;

const caches = new Map();

/** The compiled code by its source. V8 refuses what it made under other flags, and the tests of the heap set one. */
function cacheOf(kind) {
  const key = `${kind} ${cachedDataVersionTag()}`;
  if (!caches.has(key)) caches.set(key, new Map());
  return caches.get(key);
}

const { compileFunction, SourceTextModule } = vm;

vm.compileFunction = (source, parameters, options) => {
  const cache = cacheOf('function');
  const cachedData = cache.get(source);
  const produceCachedData = !cachedData && !NEEDS_ITS_REALM.test(source);
  const compiled = compileFunction(source, parameters, { ...options, cachedData, produceCachedData });
  if (produceCachedData) cache.set(source, compiled.cachedData);
  return compiled;
};

vm.SourceTextModule = class extends SourceTextModule {
  constructor(source, options) {
    const cache = cacheOf('module');
    const cachedData = cache.get(source);
    super(source, { ...options, cachedData });
    if (!cachedData && !NEEDS_ITS_REALM.test(source)) cache.set(source, this.createCachedData());
  }
};
