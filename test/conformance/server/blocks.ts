export const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==';
export const image = { type: 'image', data: PIXEL, mimeType: 'image/png' };
export const text = (value) => ({ type: 'text', text: value });
export const embedded = (uri, value) => ({
  type: 'resource',
  resource: { uri, mimeType: 'text/plain', text: value },
});
export const fromUser = (content) => ({ role: 'user', content });
export const formOf = (field, type = 'string') => ({
  type: 'object',
  properties: { [field]: { type } },
  required: [field],
});
