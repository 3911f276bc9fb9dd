/** A signed-in user's request, as a guard leaves it. */
export const callerOf = (id) => ({
  request: { user: { id }, headers: { authorization: `Bearer ${String(id).padStart(800, 'x')}` } },
});

export const headers = ({ request }) => ({ Authorization: request?.headers.authorization });
export const env = ({ request }) => ({ TOKEN: request.headers.authorization });
