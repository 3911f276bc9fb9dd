export default { test: { setupFiles: ['./no-globals.setup.mjs'] } };
