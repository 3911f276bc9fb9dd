import type { Redis } from 'ioredis';

const TICK_MS = 1000;
/** Counted in ticks and not by the clock, so that a stall of the app itself does not pass for one of Redis. */
const SILENT_TICKS = 5;

/**
 * Calls `onSilent` when a connection is open and Redis has not answered on it for five seconds. TCP never reports
 * that of a frozen server, whose kernel goes on taking data. Returns a function that stops watching.
 */
export function watchForSilence(client: Redis, onSilent: () => void): () => void {
  let ticks = 0;
  let isPinging = false;
  const heard = (): void => {
    ticks = 0;
    isPinging = false;
  };
  client.on('ready', heard).on('close', heard);
  const timer = setInterval(() => {
    if (client.status !== 'ready' && client.status !== 'connect') return;
    if (++ticks > SILENT_TICKS) {
      ticks = 0;
      onSilent();
    } else if (client.status === 'ready' && !isPinging) {
      isPinging = true;
      // An error reply shows that Redis is alive. A timeout in ioredis does not.
      client
        .ping()
        .then(heard, (error: Error) => (error.name === 'ReplyError' ? heard() : (isPinging = false)));
    }
  }, TICK_MS).unref();
  return () => clearInterval(timer);
}
