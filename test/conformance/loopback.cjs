// Preloaded into the suite and its clients. Its mock servers would listen on every interface, and some of its
// scenarios name outside hosts.
const { Server } = require('node:net');

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== 'number') return listen.call(this, port, ...rest);
  return listen.call(this, port, '127.0.0.1', ...rest.filter((argument) => typeof argument === 'function'));
};

// With a host, Node listens only after a lookup, and the suite reads the port at once.
const dns = require('node:dns');
const { lookup } = dns;
dns.lookup = (host, options, done = options) => {
  if (host !== '127.0.0.1') return lookup(host, options, done);
  return options?.all ? done(null, [{ address: host, family: 4 }]) : done(null, host, 4);
};

const { fetch } = globalThis;
globalThis.fetch = async (target, init) => {
  const { hostname } = new URL(target.url ?? target);
  if (!['localhost', '127.0.0.1', '[::1]'].includes(hostname))
    throw new TypeError(`${hostname} is not loopback`);
  return fetch(target, init);
};
