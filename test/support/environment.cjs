// Jest's Node environment, with an ordinary global object. Jest's own is a proxy, through which every use of `Object`,
// `Promise` or any other global has to pass. Each spec file still gets a realm of its own.
const { AsyncLocalStorage } = require('node:async_hooks');
const vm = require('node:vm');
const { TestEnvironment } = require('jest-environment-node');
require('./code-cache.cjs');

// A storage that has been used slows down every promise of the worker, in later spec files too, until it is disabled.
const usedStorages = new Set();
for (const name of ['run', 'enterWith']) {
  const use = AsyncLocalStorage.prototype[name];
  AsyncLocalStorage.prototype[name] = function (...args) {
    usedStorages.add(this);
    return use.apply(this, args);
  };
}

module.exports = class extends TestEnvironment {
  constructor(...args) {
    const { createContext } = vm;
    vm.createContext = () => createContext(vm.constants.DONT_CONTEXTIFY);
    try {
      super(...args);
    } finally {
      vm.createContext = createContext;
    }
    // Node's default. Jest's is 100, and it maps every frame of every error to its source, aborts included.
    Error.stackTraceLimit = this.global.Error.stackTraceLimit = 10;
  }

  teardown() {
    for (const storage of usedStorages) storage.disable();
    usedStorages.clear();
    return super.teardown();
  }
};
