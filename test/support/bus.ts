/** Two ends of a bus in memory, and what was put on it. */
export function sharedBus() {
  const [listeners, sent] = [[], []];
  const publish = (text) => (sent.push(JSON.parse(text)), listeners.forEach((listener) => listener(text)));
  return { sent, publish, subscribe: (listener) => void listeners.push(listener) };
}
