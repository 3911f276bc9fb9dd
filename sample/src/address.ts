export const PORT = process.env.PORT ?? '3000';
export const ORIGIN = `http://127.0.0.1:${PORT}`;
