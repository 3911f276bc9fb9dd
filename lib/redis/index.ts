export { RedisBus, type RedisBusOptions } from './redis.bus.js';
export { RedisStore, type RedisStoreOptions } from './redis.store.js';
