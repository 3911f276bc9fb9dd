import assert from 'node:assert/strict';
import { listen, open } from './client.js';

/** Each listener has a credential of its own, since one client gets only a share of `limits.maxStreams`. */
let clients = 0;

/** Opens a stream of notices: that of a 2025 session, or without one a 2026 stream for tools and these resources. */
export async function openListener(app, session, uris) {
  const notifications = { toolsListChanged: true, resourceSubscriptions: uris };
  const response = await (session
    ? listen(app, session)
    : open(
        app,
        'subscriptions/listen',
        { notifications },
        { headers: { 'x-api-key': `client ${++clients}` } },
      ));
  assert.equal(response.statusCode, 200);
  return response;
}

/** Reads a stream, and counts its list changes and resource updates as they come. */
export function countNotices(response) {
  const counts = { changes: 0, updates: 0 };
  response.on('data', (chunk) => {
    counts.changes += String(chunk).split('/list_changed').length - 1;
    counts.updates += String(chunk).split('resources/updated').length - 1;
  });
  return counts;
}
