/** This process's CPU microseconds for each of `count` checked calls, 16 at a time. */
export async function cpuPerCall(count, call) {
  let left = count;
  const worker = async () => {
    while (left > 0) {
      const a = left--;
      if ((await call({ a, b: 1 })).content[0].text !== String(a + 1)) throw new Error('A wrong sum');
    }
  };
  const before = process.cpuUsage();
  await Promise.all(Array.from({ length: 16 }, worker));
  const { user, system } = process.cpuUsage(before);
  return (user + system) / count;
}
