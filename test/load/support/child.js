// The entry point of a child process: runs one of a case file's `programs`, and takes the case's commands.
const [file, name, argument] = JSON.parse(process.argv[2]);
const { port, commands } = await (await import(file)).programs[name](argument ?? undefined);

const builtIn = {
  usage(collect) {
    const { user, system } = process.cpuUsage();
    if (collect) globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    return { cpuMs: (user + system) / 1000, bytes: heapUsed + external };
  },
};

process.on('message', async ({ id, command, argument }) => {
  try {
    process.send({ id, value: await { ...builtIn, ...commands }[command](argument) });
  } catch (error) {
    process.send({ id, error: String(error?.stack ?? error) });
  }
});
process.on('disconnect', () => process.exit());
process.send({ port });
