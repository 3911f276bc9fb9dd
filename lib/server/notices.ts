import type { Notification, ServerCapabilities, ServerEvent } from '@modelcontextprotocol/server';

/** The notification for an event, unless the endpoint does not offer what it is about. */
export function notificationOf(event: ServerEvent, offered: ServerCapabilities): Notification | undefined {
  if (event.kind === 'resource_updated') {
    return offered.resources && { method: 'notifications/resources/updated', params: { uri: event.uri } };
  }
  const list = event.kind.replace('_list_changed', '');
  return list in offered ? { method: `notifications/${list}/list_changed` } : undefined;
}
