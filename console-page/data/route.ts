import { useSyncExternalStore } from 'react';

/** The part of the address after `#`, such as `#/tools/orders_find`, so that a link survives a reload. */
export function useRoute(): { view: string; key: string } {
  const hash = useSyncExternalStore(onHashChange, () => location.hash);
  const [, view = '', key = ''] = hash.split('/');
  return { view, key: new URLSearchParams(`key=${key}`).get('key')! };
}

export function linkTo(view: string, key?: string): string {
  return key === undefined
    ? `#/${view}`
    : `#/${view}/${new URLSearchParams({ key }).toString().slice('key='.length)}`;
}

function onHashChange(listener: () => void): () => void {
  addEventListener('hashchange', listener);
  return () => removeEventListener('hashchange', listener);
}
